/* Slurm's pools, one for each --slurm, and their launches: the batch jobs that have been submitted and have not ended.
 *
 * Call whatever writes within a transaction. The caller owns what is returned. A row that is not there has no `id`
 * or `name`.
 */
#pragma once

#include "server/db/workers.h"

/* A pool that no daemon has tended for this long is no longer configured. */
#define POOL_TIME G_TIME_SPAN_MINUTE

typedef struct {
    char *id, *namespace, *target, *partition;
    char *settings; /* the whole option; when it changes, what was learnt of the pool is forgotten */
    int64_t limit;
    int64_t memory; /* of a worker, or 0 if that is not known */

    /* Only a pool that was read has these. */
    int64_t failures, retry_at; /* how many came in a row, and when the pause after the last one ends */
    char *message;              /* of that one */
    bool has_offers;
    GPtrArray *offers;  /* of its latest worker */
    int64_t offered_at; /* when they were last true */
    int64_t asked_at;   /* when a launcher last wanted to know them */
} Pool;
extern const Shape pool_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pool, shape_unref)

typedef struct {
    char *name; /* of its batch job, its worker and its key */
    char *public_key;
    char *job, *state, *reason; /* as Slurm gives them */
    int64_t created_at;
    int64_t connected_at; /* 0 until its worker is there */
} Launch;
extern const Shape launch_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Launch, shape_unref)

/* Makes the pool known, or keeps it so. */
bool pools_tend(Db *db, const Pool *pool, GError **error);
Pool *pools_get(Db *db, const char *id, GError **error);
GPtrArray *pools_list(Db *db, const char *namespace, GError **error);
bool pools_note_question(Db *db, const char *id, GError **error);
bool pools_note_failure(Db *db, const char *id, const char *message, int64_t retry_at, GError **error);
/* Where the worker's key is a launch's, notes that it works and what it offers. */
bool pools_note_worker(Db *db, const Worker *worker, GError **error);

bool launches_add(Db *db, const char *pool, const char *name, const char *public_key, GError **error);
GPtrArray *launches_list(Db *db, const char *pool, GError **error);
bool launches_update(Db *db, const char *name, const char *job, const char *state, const char *reason, GError **error);
/* Gives it as it last was. */
Launch *launches_remove(Db *db, const char *name, GError **error);
