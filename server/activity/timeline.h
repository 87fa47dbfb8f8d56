/* When and where the units of each job ran. Any thread may call these. */
#pragma once

#include "server/db/jobs.h"

/* Adds a job's unit that has just ended to `gathered`, an object that the caller guards. `kept` says whether its result
 * can be used again. */
void timeline_add(json_t *gathered, const Action *action, bool kept, int64_t now);

/* With `tidy`, it also drops the oldest. */
bool timeline_write(Db *db, json_t *gathered, int64_t now, bool tidy, GError **error);

/* The reply of GET /v1/jobs/ID/units as text. The caller owns it. */
char *timeline_describe(Db *db, const Job *job, GError **error);
