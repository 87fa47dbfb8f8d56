/* Runs one command at its caller's paths, under observation, and uploads the record of it; see common/observe/record.h.
 */
#pragma once

#include "workers/farm/task.h"

/* The result names the record, the blobs that it needs, and whether it may be kept. */
json_t *unit_execute(const Task *task, GError **error);
