/* The socket through which a job's compilers reach the farm. It can only run units of that job's toolchain, on that
 * job's own files. */
#pragma once

#include "workers/observed/job_watch.h"
#include "workers/unit/job_blobs.h"

typedef struct Gateway Gateway;

/* Listens in `plan`, the folder that the job sees as LAYOUT_PLAN. Borrows `task` and `watch`. The caller owns the
 * result. */
Gateway *gateway_open(const Task *task, int plan, const JobFiles *files, JobWatch *watch, GError **error);

/* Once the job's sandbox is gone: adds "units", "misses" and "records" to its result. */
void gateway_report(Gateway *gateway, json_t *result);

void gateway_close(Gateway *gateway);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gateway, gateway_close)
