/* Work that the farm has leased to this worker. A Lease belongs to the slot that took it, but any thread may log. */
#pragma once

#include "common/net/api.h"

typedef struct Session Session;

typedef struct {
    json_t *grant; /* "kind", "toolchain" and "request" */
    Latch *lost;   /* set when the work is no longer wanted, or the worker stops */

    /* For session.c and lease.c, under the session's lock. */
    Session *session;
    GString *unsent;
    int64_t sent;
    bool reporting;
} Lease;

/* Waits a while for work of that kind. Gives NULL without an error if none came. */
Lease *lease_take(Session *session, Api *api, const char *kind, GError **error);
void lease_free(Lease *lease);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lease, lease_free)

void lease_log(Lease *lease, const char *data, size_t size);

/* Sends the rest of the log, then the outcome. `message` and `result` may be NULL. So may `next`; otherwise it gets the
 * slot's next lease, where the farm has one at hand. */
bool lease_finish(Lease *lease, Api *api, const char *state, const char *message, const json_t *result, Lease **next,
                  GError **error);
