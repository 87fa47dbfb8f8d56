/* The targets that this worker can build for: a file here for each row of common/project/targets.def. */
#pragma once

#include "workers/recipes/plan.h"

/* Ends with NULL. */
extern const Target *const targets_all[];

/* The first piece of most probes. */
extern const char script_gcc_family[];
