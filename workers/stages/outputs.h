/* Finds what a finished job returns, and uploads it. The job wrote these folders, so nothing in them is trusted. */
#pragma once

#include "workers/job/job.h"

/* The artifacts, as in artifact.h. The caller owns them. */
json_t *outputs_collect(const Job *job, GError **error);
