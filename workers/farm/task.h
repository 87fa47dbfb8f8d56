/* What a job or a unit is given to do its work with. A Task belongs to the slot that runs it, and borrows everything.
 */
#pragma once

#include "workers/farm/blob_cache.h"
#include "workers/farm/blob_memo.h"
#include "workers/farm/lease.h"
#include "workers/toolchains/toolbox.h"

typedef struct Roots Roots;

/* What all of a worker's tasks share. Filled in before the slots start, and only read afterwards. */
typedef struct {
    Config *config;
    char *workspaces; /* the folder that holds them */
    char *launcher;   /* the accelfarm program, which is every job's compiler */
    Store *store;
    BlobCache *blobs; /* fills and bounds the store */
    DigestMemo *memo;
    Toolbox *toolbox;
    Roots *roots;
    int64_t memory;   /* for all tasks together */
    int64_t max_disk; /* for each */
    MemoryGuard *guard;
    BlobMemo *blob_memo;
} Worker;

typedef struct WarmSandbox WarmSandbox;

typedef struct {
    const Worker *worker;
    Api *api;
    Lease *lease;
    const json_t *request;
    const Toolchain *toolchain;
    const char *workspace; /* an empty folder */
    WarmSandbox *warm;     /* for a unit, which may use it; may be NULL */
    /* Lets other work have its slot for good, since it now mostly waits. Any thread may call it, again and again. */
    void (*lend_slot)(void *slot);
    void *slot;
} Task;

/* Gives the result, with the members "state" and "message" beside the rest; or NULL where the farm is to blame. */
typedef json_t *(*Executor)(const Task *task, GError **error);

/* `memory` is a size or NULL, and `seconds` may be 0, for the defaults. */
Limits task_limits(const Task *task, const char *memory, int64_t seconds);

/* Takes over `*cause`. Where that is the request's own fault, gives a result that says so; otherwise NULL. */
json_t *task_failure(GError **cause, GError **error);
