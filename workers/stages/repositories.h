/* The git repositories that a job sees: its own for `commit_info`, and those of `deps`. */
#pragma once

#include "workers/job/job.h"

/* Downloads their blobs into the plan, and adds the commands that unpack them to the script. */
bool repositories_write(Job *job, GError **error);
