#include "server/db/pools.h"

#include "common/project/toolchain.h"

#define SELECT_POOLS "SELECT *, offers_json IS NOT NULL AS has_offers FROM slurm_pools"

/* clang-format off */
const Shape pool_shape = SHAPE(Pool, "a pool",
    MEMBERS(Pool, AS_TEXT, id, namespace, target, settings, message),
    MEMBERS(Pool, AS_NUMBER, memory, failures, retry_at, offered_at, asked_at),
    MEMBER(Pool, has_offers, AS_FLAG),
    {"partition_name", offsetof(Pool, partition), AS_TEXT},
    {"most", offsetof(Pool, limit), AS_NUMBER},
    MEMBER(Pool, offers, AS_LIST, .shape = &offer_shape));

const Shape launch_shape = SHAPE(Launch, "a launch",
    MEMBERS(Launch, AS_TEXT, name, public_key, job, state, reason),
    MEMBERS(Launch, AS_NUMBER, created_at, connected_at));
/* clang-format on */

bool pools_tend(Db *db, const Pool *pool, GError **error)
{
    int64_t now = g_get_real_time();
    return db_run(db, error, "DELETE FROM slurm_pools WHERE id = $1 AND settings <> $2", TEXT(pool->id),
                  TEXT(pool->settings)) &&
           db_run(db, error,
                  "INSERT INTO slurm_pools (id, namespace, target, partition_name, settings, most, memory, tended_at)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET tended_at = $8",
                  TEXT(pool->id), TEXT(pool->namespace), TEXT(pool->target), TEXT(pool->partition),
                  TEXT(pool->settings), INT(pool->limit), INT(pool->memory), INT(now)) &&
           db_run(db, error,
                  "UPDATE slurm_pools SET offered_at = $1 WHERE id = $2"
                  " AND EXISTS (SELECT 1 FROM slurm_launches WHERE pool_id = $2 AND connected_at > 0)",
                  INT(now), TEXT(pool->id));
}

Pool *pools_get(Db *db, const char *id, GError **error)
{
    return db_one(db, error, &pool_shape, SELECT_POOLS " WHERE id = $1", TEXT(id));
}

GPtrArray *pools_list(Db *db, const char *namespace, GError **error)
{
    return db_list(db, error, &pool_shape, SELECT_POOLS " WHERE namespace = $1 AND tended_at > $2 ORDER BY id",
                   TEXT(namespace), INT(g_get_real_time() - POOL_TIME));
}

bool pools_note_question(Db *db, const char *id, GError **error)
{
    return db_run(db, error, "UPDATE slurm_pools SET asked_at = $1 WHERE id = $2", INT(g_get_real_time()), TEXT(id));
}

bool pools_note_failure(Db *db, const char *id, const char *message, int64_t retry_at, GError **error)
{
    return db_run(db, error,
                  "UPDATE slurm_pools SET failures = failures + 1, message = $1, retry_at = $2 WHERE id = $3",
                  TEXT(message), INT(retry_at), TEXT(id));
}

/* Each as an Offer is read. */
static json_t *offers_of(const Worker *worker)
{
    json_t *offers = json_array();
    json_each (toolchain, worker->toolchains) {
        g_autofree char *selector = toolchain_selector(toolchain);
        g_autofree char *fingerprint = toolchain_fingerprint(toolchain);
        json_array_append_new(offers, json_pack("{ss ss sO* sI sO}", "selector", selector, "fingerprint", fingerprint,
                                                "runs", json_object_get(toolchain, "runs"), "memory",
                                                (json_int_t)worker->memory, "toolchain", toolchain));
    }
    return offers;
}

bool pools_note_worker(Db *db, const Worker *worker, GError **error)
{
    g_autoptr(json_t) launch = db_row(db, error,
                                      "UPDATE slurm_launches SET connected_at = COALESCE(NULLIF(connected_at, 0), $1)"
                                      " WHERE public_key = $2 RETURNING pool_id",
                                      INT(g_get_real_time()), TEXT(worker->public_key));
    if (!json_is_object(launch) || worker->draining)
        return launch;
    g_autoptr(json_t) offers = offers_of(worker);
    return db_run(db, error,
                  "UPDATE slurm_pools SET failures = 0, message = NULL, retry_at = 0, offers_json = $1, offered_at = $2"
                  " WHERE id = $3",
                  JSON(offers), INT(g_get_real_time()), TEXT(json_text(launch, "pool_id")));
}

bool launches_add(Db *db, const char *pool, const char *name, const char *public_key, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO slurm_launches (name, pool_id, public_key, created_at, state, reason)"
                  " VALUES ($1, $2, $3, $4, 'SUBMITTING', '')",
                  TEXT(name), TEXT(pool), TEXT(public_key), INT(g_get_real_time()));
}

GPtrArray *launches_list(Db *db, const char *pool, GError **error)
{
    return db_list(db, error, &launch_shape, "SELECT * FROM slurm_launches WHERE pool_id = $1 ORDER BY created_at",
                   TEXT(pool));
}

bool launches_update(Db *db, const char *name, const char *job, const char *state, const char *reason, GError **error)
{
    return db_run(db, error, "UPDATE slurm_launches SET job = $1, state = $2, reason = $3 WHERE name = $4", TEXT(job),
                  TEXT(state), TEXT(reason), TEXT(name));
}

Launch *launches_remove(Db *db, const char *name, GError **error)
{
    return db_one(db, error, &launch_shape, "DELETE FROM slurm_launches WHERE name = $1 RETURNING *", TEXT(name));
}
