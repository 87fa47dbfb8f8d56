/* A worker's standing with the farm: its registration, and the leases that it holds.
 *
 * One thread keeps both alive, and carries every lease's log. Any thread may call any function except session_close().
 */
#pragma once

#include "common/api.h"
#include "workers/toolchains/toolbox.h"

typedef struct Session Session;

typedef struct {
    const Config *config;
    const char *id; /* the same after a restart */
    const char *name;
    int slots;
    Toolbox *toolbox;
    Latch *news; /* wakes the session's thread; the toolbox sets it */
    const Latch *stop;
} SessionSettings;

/* Waits until the farm takes the registration. Borrows what `settings` points to. The caller owns the result. */
Session *session_open(const SessionSettings *settings, GError **error);
/* Hands unfinished work back to the farm. Every lease must have been freed. */
void session_close(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_close)

typedef struct {
    json_t *grant; /* "kind", "toolchain" and "request" */
    Latch *lost;   /* set when the work is no longer wanted, or the worker stops */

    /* For session.c. */
    Session *session;
    GString *unsent;
    int64_t sent;
} Lease;

/* Waits a while for work of that kind. Gives NULL without an error if none came. */
Lease *session_take_lease(Session *session, Api *api, const char *kind, GError **error);
void lease_free(Lease *lease);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lease, lease_free)

void lease_log(Lease *lease, const char *data, size_t size);

/* Sends the rest of the log, then the outcome. `message` and `result` may be NULL. */
bool lease_finish(Lease *lease, Api *api, const char *state, const char *message, const json_t *result, GError **error);
