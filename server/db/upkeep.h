/* Removes what is old. Call these outside a transaction. */
#pragma once

#include "server/db/db.h"

/* What is kept only as far as there is room. */
typedef enum {
    KEPT_LOGS, /* of finished actions; their "size" is in bytes */
    KEPT_JOBS, /* their "size" is 1 */
} Kept;

/* A row with the sum; and a row for each "party", which is the scope of the key that asked. */
json_t *upkeep_total(Db *db, Kept kept, GError **error);
json_t *upkeep_by_party(Db *db, Kept kept, GError **error);
/* A page of the finished ones after `row`, or the first for NULL, with "id", "party" and "size". A party's oldest come
 * first. */
json_t *upkeep_after(Db *db, Kept kept, const json_t *row, GError **error);
/* Within a transaction. */
bool upkeep_drop(Db *db, Kept kept, const char *id, GError **error);

/* Drops finished jobs that are older than `before`, and the results that no job has any more. */
bool upkeep_forget_jobs(Db *db, int64_t before, GError **error);

/* Drops what names a blob that the store no longer has. */
bool upkeep_forget_evicted(Db *db, GError **error);
