/* A worker's slots. Each is a thread that takes a lease, runs it and reports, until the worker stops. */
#pragma once

#include "workers/worker.h"

typedef struct WarmSandbox WarmSandbox;

/* What an executor gets. It gives the result, with the members "state" and "message" beside the rest; or NULL where the
 * farm is to blame. */
typedef struct {
    const Worker *worker;
    Api *api;
    Lease *lease;
    const json_t *request;
    const Toolchain *toolchain;
    const char *workspace; /* an empty folder */
    WarmSandbox *warm;     /* for a unit, which may use it; may be NULL */
} Task;

/* `memory` is a size or NULL, and `seconds` may be 0, for the defaults. */
Limits task_limits(const Task *task, const char *memory, int64_t seconds);

/* Returns once all of them have ended. */
void slots_run(const Worker *worker);
