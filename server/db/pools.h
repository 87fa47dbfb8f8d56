/* Slurm's pools, one for each --slurm, and their launches: the batch jobs that have been submitted and have not ended.
 *
 * A pool's row has what Pool has, with "most" for the limit; "failures" in a row, with the last "message" and
 * "retry_at"; and the "offers" of its latest worker, which were true at "offered_at". A launch has the "name" of its
 * batch job, worker and key; Slurm's "job", "state" and "reason"; and "connected_at", 0 until its worker is there.
 * Call whatever writes within a transaction.
 */
#pragma once

#include "server/db/workers.h"

/* A pool that no daemon has tended for this long is no longer configured. */
#define POOL_TIME G_TIME_SPAN_MINUTE

typedef struct {
    char *id;
    char *namespace;
    char *target;
    char *partition;
    char *settings; /* the whole option; when it changes, what was learnt of the pool is forgotten */
    int limit;
    int64_t memory; /* of a worker, or 0 if that is not known */
} Pool;

/* Makes the pool known, or keeps it so. */
bool pools_tend(Db *db, const Pool *pool, GError **error);
json_t *pools_get(Db *db, const char *id, GError **error);
json_t *pools_list(Db *db, const char *namespace, GError **error);
bool pools_note_failure(Db *db, const char *id, const char *message, int64_t retry_at, GError **error);
/* Where the worker's key is a launch's, notes that it works and what it offers. */
bool pools_note_worker(Db *db, const Registration *worker, GError **error);

bool launches_add(Db *db, const char *pool, const char *name, const char *public_key, GError **error);
json_t *launches_list(Db *db, const char *pool, GError **error);
bool launches_update(Db *db, const char *name, const char *job, const char *state, const char *reason, GError **error);
/* Gives its last row, or JSON null if it was gone. */
json_t *launches_remove(Db *db, const char *name, GError **error);
