/* What the pages draw of the past. Spans say when and where a job's units ran, and are kept for longer than the units'
 * own rows; a row holds a list of them. */
#pragma once

#include "server/db/actions.h"

/* As "count", how many are kept for a job's action. */
json_t *spans_count(Db *db, const char *action, GError **error);
bool spans_add(Db *db, const char *action, const json_t *units, GError **error);
/* Rows with a list's "count", and its JSON as "text". */
json_t *spans_read(Db *db, const char *action, GError **error);

/* The actions of the job's units that run now. */
GPtrArray *spans_running(Db *db, const char *action, int64_t most, GError **error);

/* Rows of "selector", "need", "state" and "count" for the unfinished units that are a compiler's passes. */
json_t *spans_open_passes(Db *db, const char *namespace, GError **error);

/* Drops those from before that time, and those past the newest `most` units. */
bool spans_forget(Db *db, int64_t before, int64_t most, GError **error);

/* Tallies are named sums over stretches of time. Daemons only add to them, so they need no transaction.
 * Each amount goes into a stretch of each of four lengths, in seconds: 60, 1800, 10800 and 86400. */
bool tallies_add(Db *db, const char *namespace, const char *name, int64_t amount, int64_t second, GError **error);

/* Rows of "start", "name" and "amount" for the stretches of `step` seconds that start at `since` or later. */
json_t *tallies_read(Db *db, const char *namespace, int64_t step, int64_t since, GError **error);
/* The same, summed by "name". */
json_t *tallies_sum(Db *db, const char *namespace, int64_t step, int64_t since, GError **error);

/* Keeps the last `count` stretches of each length. */
bool tallies_forget(Db *db, int64_t second, int64_t count, GError **error);
