/* Submits a project's jobs, follows them side by side, and installs what they built. */
#pragma once

#include "client/build/project.h"
#include "client/cli/cli.h"

/* Appends each job, as the farm last described it, to `jobs`. What concerns one job is reported here and goes into
 * cli->status; an error is something that concerns them all. FARM_ERROR_INCOMPLETE means that trying again should work.
 * Setting `stop` cancels the jobs. */
bool build_run(Cli *cli, const BuildRequest *request, const Project *project, const Latch *stop, json_t *jobs,
               GError **error);
