/* When and where a job's units ran, kept for longer than the units' own rows. A row holds a list of them. */
#pragma once

#include "server/db/actions.h"

/* As "count", how many are kept for a job's action. */
json_t *spans_count(Db *db, const char *action, GError **error);
bool spans_add(Db *db, const char *action, const json_t *units, GError **error);
/* Rows with a list's "count", and its JSON as "text". */
json_t *spans_read(Db *db, const char *action, GError **error);

/* The actions of the job's units that run now. */
GPtrArray *spans_running(Db *db, const char *action, int64_t most, GError **error);

/* Rows of "worker_id" and "count", for all units that run now. */
json_t *spans_running_by_worker(Db *db, const char *namespace, GError **error);

/* Drops those from before that time, and those past the newest `most` units. */
bool spans_forget(Db *db, int64_t before, int64_t most, GError **error);
