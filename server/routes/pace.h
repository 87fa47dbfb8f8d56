/* Decides whether compressing a long reply pays. On a link that is faster than the compressor it does not.
 *
 * A Pace starts zeroed, and belongs to one reply. Times are microseconds.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool plain; /* the verdict */
    bool settled;
    int64_t started_at, bytes, busy; /* of the present stretch */
    int64_t compressed_time;         /* that the last compressed stretch took */
} Pace;

/* Counts a piece that took from `from` until `now` to encode. Says whether the verdict has changed. */
bool pace_note(Pace *pace, int64_t bytes, int64_t from, int64_t now);
