/* Follows a job to its end, through restarts of the farm. */
#pragma once

#include "client/build/display.h"
#include "common/net/api.h"

/* How long a client waits for a farm that has gone away in mid-build. */
#define FOLLOW_PATIENCE_SECONDS 600

/* Shows the job's log in `row`, and with `narrate` also what it waits for and where it runs.
 * Gives the finished job, which the caller owns. */
json_t *follow_job(Api *api, const char *id, DisplayRow *row, bool narrate, GError **error);

bool job_is_finished(const json_t *job);

/* The exit status for a finished job. */
int job_exit_status(const json_t *job);
