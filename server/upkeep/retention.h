/* Bounds the logs and the jobs. Parties past their share (see shares.h) give up their oldest. Call these outside a
 * transaction. */
#pragma once

#include "server/db/db.h"

/* A party's newest log stays, however large. */
bool retention_trim_logs(Db *db, int64_t size, GError **error);

/* Drops finished jobs that are older than `before` or in excess of `most`, and the results that only they had. */
bool retention_trim_jobs(Db *db, int64_t before, int64_t most, GError **error);
