/* What session.c and lease.c share. */
#pragma once

#include "workers/session.h"

struct Session {
    SessionSettings settings;
    char *route; /* this worker's */

    /* For the session's thread. */
    GThread *thread;
    Api *api;
    json_t *registered; /* what the farm has been told; NULL when it needs to be told again */
    bool draining;
    GError *fault; /* that ended it */

    GMutex lock;
    GCond progress;
    GHashTable *leases; /* by id */
    int64_t busy_at;    /* when the last of them ended, on the monotonic clock */
};
