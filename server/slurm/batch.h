/* Slurm's commands. They block for up to BATCH_SECONDS, or until `stop` is set. The caller owns what is returned. */
#pragma once

#include "common/base/latch.h"
#include "server/slurm/spec.h"

#define BATCH_SECONDS 60

/* Submits a worker with the text of its client.json, and gives the batch job's id. */
char *batch_submit(const Spec *spec, const char *name, const char *config, const Latch *stop, GError **error);

/* By name, a Launch with `job`, `state` and `reason` for each of `launches` that has not ended. */
GHashTable *batch_list(const GPtrArray *launches, const Latch *stop, GError **error);

bool batch_cancel_if_pending(const char *name, const Latch *stop, GError **error);

/* Removes a worker's log, and gives its last line; or NULL where this machine cannot see it. */
char *batch_take_log(const Spec *spec, const char *name);
