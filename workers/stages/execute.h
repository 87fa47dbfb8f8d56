/* Builds one source tree for one target.
 *
 * The worker checks the tree out, lets the recipe and the target write a script and its helpers, runs that script in
 * one sandbox, and collects the outputs. A FARM_ERROR_INVALID on the way is the project's fault, and fails the job.
 */
#pragma once

#include "workers/farm/task.h"

json_t *job_execute(const Task *task, GError **error);
