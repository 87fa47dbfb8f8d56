/* The one script that a job's sandbox runs: `prepare`, the recipe, `steps` and `test`. */
#pragma once

#include "workers/job/job.h"

bool script_write(Job *job, GError **error);

/* After the run: the stage that the script reached. The caller owns it. */
char *script_last_stage(const Job *job);
