/* Returns a job's $BUILD/compile_commands.json, with the headers that the build generated. */
#pragma once

#include "workers/job/job.h"

/* Uploads them as one blob, which common/project/artifact.h describes, and names it in `result`. No job fails for this:
 * trouble goes to its log. */
void compile_commands_return(const Job *job, json_t *result);
