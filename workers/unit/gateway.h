/* The socket through which a job's compilers reach the farm. It can only run units of that job's toolchain, on that
 * job's own files. */
#pragma once

#include "workers/observed/job_watch.h"
#include "workers/unit/job_blobs.h"

typedef struct Gateway Gateway;

typedef struct {
    const Task *task;
    int workspace; /* holds the folders below LAYOUT_ROOT */
    JobFiles files;
    JobWatch *watch;
    GHashTable *wrappers;                             /* of Wrapper, by the paths that they cover */
    void (*hear_slots)(int64_t slots, void *context); /* of the farm, whenever it tells; on any thread */
    void *context;
} GatewayJob;

/* Listens in `plan`, the folder that the job sees as LAYOUT_PLAN. Borrows `job`. The caller owns the result. */
Gateway *gateway_open(const GatewayJob *job, int plan, GError **error);

/* Once the job's sandbox is gone: adds "units", "passes", "misses" and "records" to its result. */
void gateway_report(Gateway *gateway, json_t *result);

void gateway_close(Gateway *gateway);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gateway, gateway_close)
