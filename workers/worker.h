/* A worker: what its slots share, and how it starts and stops. */
#pragma once

#include "workers/blob_cache.h"
#include "workers/options.h"
#include "workers/session.h"

/* Filled in before the slots start, and only read afterwards. */
typedef struct {
    const Options *options;
    Latch *drain; /* take no new work */
    Latch *stop;
    Config *config;
    char *workspaces; /* the folder that holds them */
    char *launcher;   /* the accelfarm program, which is every job's compiler */
    Store *store;
    BlobCache *blobs; /* fills and bounds the store */
    DigestMemo *memo;
    Toolbox *toolbox;
    Session *session;
} Worker;

/* Returns once the worker has drained or `stop` is set. Fails if it cannot start, or the farm refuses its key. */
bool worker_run(const Options *options, Latch *drain, Latch *stop, GError **error);
