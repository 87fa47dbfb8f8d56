/* Removes what is old. Call these outside a transaction. */
#pragma once

#include "server/db/db.h"

/* Rows with "id" and "namespace". */
json_t *upkeep_open_actions(Db *db, GError **error);

/* Drops the logs of the oldest finished actions, until the rest take at most `size`. */
bool upkeep_trim_logs(Db *db, int64_t size, GError **error);

/* Drops finished jobs that are older than `before` or past the newest `most`, and the results that only they had. */
bool upkeep_forget_jobs(Db *db, int64_t before, int64_t most, GError **error);

/* Drops what names a blob that the store no longer has. */
bool upkeep_forget_evicted(Db *db, GError **error);
