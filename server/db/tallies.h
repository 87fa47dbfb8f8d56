/* Named sums over stretches of time, for the charts. Daemons only add to them, so they need no transaction. */
#pragma once

#include "server/db/db.h"

/* Each amount goes into a stretch of each of four lengths, in seconds: 60, 1800, 10800 and 86400. */
bool tallies_add(Db *db, const char *namespace, const char *name, int64_t amount, int64_t second, GError **error);

/* Rows of "start", "name" and "amount" for the stretches of `step` seconds that start at `since` or later. */
json_t *tallies_read(Db *db, const char *namespace, int64_t step, int64_t since, GError **error);

/* Keeps the last `count` stretches of each length. */
bool tallies_forget(Db *db, int64_t second, int64_t count, GError **error);
