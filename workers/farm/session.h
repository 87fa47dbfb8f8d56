/* A worker's standing with the farm: its registration, and the leases that it holds.
 *
 * One thread keeps both alive, carries every lease's log, and decides when the worker is done.
 */
#pragma once

#include "workers/farm/lease.h"

typedef struct Session Session;

typedef struct {
    const char *name;
    int slots;
    int64_t memory;
    int idle_exit; /* seconds, or 0 */
    const Config *config;
    BlobCache *blobs;
    const char *id;                     /* the same after a restart */
    const char *alive;                  /* a file to touch whenever the farm answers */
    json_t *(*describe)(void *context); /* the toolchains to register */
    void *context;
    Latch *news;  /* wakes the session's thread; set it when `describe` has something new to say */
    Latch *drain; /* take no new work; the session sets it when the worker has been idle too long */
    Latch *stop;  /* the session sets it once drained, or when the farm refuses the key */
} SessionSettings;

/* Waits until the farm takes the registration. Borrows what `settings` points to. The caller owns the result. */
Session *session_open(const SessionSettings *settings, GError **error);
Leases *session_leases(Session *session);
/* Call once `stop` is set and every lease has been freed. Hands unfinished work back to the farm, and frees the
 * session. Fails if it was the farm that ended it. */
bool session_close(Session *session, GError **error);
