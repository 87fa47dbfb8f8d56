/* When and where the units of each job ran. Any thread may call any function except timeline_free(). */
#pragma once

#include "server/db/jobs.h"

typedef struct Timeline Timeline;

/* The caller owns the result. */
Timeline *timeline_new(void);
void timeline_free(Timeline *timeline);

/* `action` is a job's unit that has just ended. `kept` says whether its result can be used again. */
void timeline_add(Timeline *timeline, const Action *action, bool kept, int64_t now);

/* Writes what has gathered; on a failure that is lost. With `tidy`, it also drops the oldest. */
bool timeline_flush(Timeline *timeline, Db *db, int64_t now, bool tidy, GError **error);

/* The reply of GET /v1/jobs/ID/units as text. The caller owns it. */
char *timeline_describe(Db *db, const Job *job, GError **error);
