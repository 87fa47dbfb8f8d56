/* Ends results that are not to be trusted. The caller owns what is returned. */
#pragma once

#include "server/db/actions.h"

/* Exactly one of `job`, `key_name` and `worker` is set. */
typedef struct {
    const char *namespace;
    const char *job;
    const char *key_name;
    const char *worker;
    const char *reason; /* what the jobs say from now on */
} Purge;

/* Outside a transaction: removes the results of one job, of all that a key submitted, or of all that a worker built,
 * with the units within them. Gives counts: "results" and "units", and for a key or a token also "entries", which it
 * wrote to the CI cache. */
json_t *purges_run(Db *db, const Purge *purge, GError **error);

/* When the namespace's last purge was, or 0. */
bool purges_last(Db *db, const char *namespace, int64_t *time, GError **error);

/* Whether a job that is about to finish with `result` may have used a unit that was purged while it ran. */
bool purges_touch(Db *db, const Action *action, const Result *result, bool *touched, GError **error);
