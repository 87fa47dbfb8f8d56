/* Work that the farm has leased to this worker.
 *
 * A Lease belongs to the slot that took it, but any thread may log to it. Any thread may use the Leases.
 */
#pragma once

#include "common/base/shape.h"
#include "common/net/api.h"
#include "workers/farm/blob_cache.h"
#include "workers/sandbox/memory_guard.h"

typedef struct {
    char *lease;        /* its id */
    char *toolchain;    /* a selector */
    int64_t farm_slots; /* how many slots of the whole farm have that toolchain */
    int64_t purged_at;  /* for a job: when its namespace was last purged */
    bool no_cache;
    json_t *request; /* each kind of work decodes its own */
} Grant;

/* All that the worker holds. Whoever makes one sets the first five members and `held`, and keeps them alive. */
typedef struct {
    const char *route; /* this worker's */
    Latch *news;       /* set when there is something to tell the farm */
    const Latch *drain;
    const Latch *stop;
    BlobCache *blobs; /* for those that come with a lease */

    GMutex lock;
    GCond progress;
    GPtrArray *held;
    int64_t busy_at; /* when the last of them ended, on the monotonic clock */
} Leases;

typedef struct {
    Grant *grant;
    Latch *lost; /* set when the work is no longer wanted, or the worker stops */
    MemoryClaim memory;
    GString *enclosed; /* a batch of blobs to go with the result */

    /* For lease.c, under the lock of `all`. */
    Leases *all;
    GString *unsent;
    int64_t sent;
    size_t sending; /* how much of `unsent` the last heartbeat carried */
    bool reporting;
} Lease;

/* Waits a while for work of that kind. Gives NULL without an error if none came. */
Lease *lease_take(Leases *leases, Api *api, const char *kind, GError **error);
void lease_free(Lease *lease);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lease, lease_free)

void lease_log(Lease *lease, const char *data, size_t size);

/* Sends the rest of the log, then the outcome. `message` and `result` may be NULL. So may `next`; otherwise it gets the
 * slot's next lease, where the farm has one at hand. */
bool lease_finish(Lease *lease, Api *api, const char *state, const char *message, const json_t *result, Lease **next,
                  GError **error);

/* For a heartbeat: each lease with the log that the farm lacks, which the caller owns; then the farm's answer. */
json_t *leases_report(Leases *leases);
void leases_note_reply(Leases *leases, const json_t *lost);
void leases_lose_all(Leases *leases);
