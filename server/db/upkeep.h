/* Removes what is old. Call these outside a transaction. */
#pragma once

#include "server/db/db.h"

/* The logs of finished actions, whose "size" is in bytes, and the jobs, whose "size" is 1: a row with the sum; a row
 * for each "party", which is the scope of the key that asked; and a page of the finished ones after `row`, or the
 * first for NULL, with "id", "party" and "size". A party's oldest come first. Drop one within a transaction. */
json_t *upkeep_logs_total(Db *db, GError **error);
json_t *upkeep_logs_by_party(Db *db, GError **error);
json_t *upkeep_logs_after(Db *db, const json_t *row, GError **error);
bool upkeep_drop_log(Db *db, const char *id, GError **error);
json_t *upkeep_jobs_total(Db *db, GError **error);
json_t *upkeep_jobs_by_party(Db *db, GError **error);
json_t *upkeep_jobs_after(Db *db, const json_t *row, GError **error);
bool upkeep_drop_job(Db *db, const char *id, GError **error);

/* Drops finished jobs that are older than `before`, and the results that no job has any more. */
bool upkeep_forget_jobs(Db *db, int64_t before, GError **error);

/* Drops what names a blob that the store no longer has. */
bool upkeep_forget_evicted(Db *db, GError **error);
