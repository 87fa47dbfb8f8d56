/* Keeps all of a worker's sandboxes together below its memory, by choosing some to stop. Any thread may call these. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct MemoryGuard MemoryGuard;

typedef enum {
    CROWDING_NONE,
    CROWDING_AMONG_OTHERS, /* it may well fit later */
    CROWDING_ALONE,        /* stopping others would not help */
} Crowding;

/* The memory of one job or unit. Its owner sets the first two, and leaves the rest zero. */
typedef struct {
    MemoryGuard *guard;
    bool is_job;
    _Atomic int64_t bytes, peak;
    _Atomic Crowding crowding; /* once this is set, its sandbox has to stop */
    GList link;
} MemoryClaim;

/* The caller owns the result. */
MemoryGuard *memory_guard_new(int64_t size);
void memory_guard_free(MemoryGuard *guard);

/* Around the run of a sandbox. */
void memory_claim_begin(MemoryClaim *claim);
void memory_claim_end(MemoryClaim *claim);
/* Says what it has now. Gives the microseconds within which to say so again, for which the rest of the memory lasts. */
int64_t memory_claim_note(MemoryClaim *claim, int64_t bytes);
