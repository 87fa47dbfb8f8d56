/* Decides whether compressing a long transfer pays. On a link that is faster than the compressor it does not.
 *
 * A CompressionChoice belongs to one connection. It starts zeroed but for `stretch`. Times are microseconds.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t stretch; /* the bytes between verdicts: several times what can be on its way */
    bool plain;      /* the verdict */

    int64_t started_at, bytes, busy;    /* of the present stretch */
    double compressed_cost, plain_cost; /* time for each byte */
    unsigned pause, paused;             /* in stretches, before going plain is tried again */
} CompressionChoice;

/* Counts a piece that was begun at `from`, took `busy` to encode, and was done with at `now`. Says whether the verdict
 * has changed. */
bool compression_choice_note(CompressionChoice *choice, int64_t bytes, int64_t from, int64_t busy, int64_t now);
