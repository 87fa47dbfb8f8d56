/* Bounds the logs, the jobs and the git mirrors. Parties past their share (see store/shares.h) give up their oldest.
 * Any thread may call these, outside a transaction. */
#pragma once

#include "server/db/db.h"

/* A party's newest log stays, however large. */
bool retention_trim_logs(Db *db, int64_t size, GError **error);

/* Drops finished jobs that are older than `before` or in excess of `most`, and the results that only they had. */
bool retention_trim_jobs(Db *db, int64_t before, int64_t most, GError **error);

/* Removes those unused for `max_age`, and the least recently used of each namespace past its share of `max_size`.
 * One that a request may still be using stays, and a removed one is fetched again when it is asked for. */
void retention_trim_mirrors(const char *folder, int64_t now, int64_t max_age, int64_t max_size);
