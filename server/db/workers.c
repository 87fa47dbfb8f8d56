#include "server/db/workers.h"

#include "common/project/environment.h"
#include "common/project/toolchain.h"

/* A toolchain of the worker's own, and not the offer that stands for environments. */
#define IS_OWN "selector NOT LIKE '" ENVIRONMENT_SELECTOR "%'"

/* clang-format off */
static const Shape worker_shape = SHAPE(Worker, "a worker",
    MEMBERS(Worker, AS_TEXT, id, namespace, name),
    MEMBER(Worker, draining, AS_FLAG),
    MEMBERS(Worker, AS_NUMBER, slots, memory, seen_at, asked, plain, expected, peers, peers_expected, largest));

const Shape abilities_shape = SHAPE(Abilities, "a toolchain",
    MEMBER(Abilities, target, AS_TEXT),
    MEMBERS(Abilities, AS_WORDS, archs, features, runs));

const Shape offer_shape = SHAPE(Offer, "an offer",
    MEMBERS(Offer, AS_TEXT, selector, fingerprint),
    MEMBER(Offer, runs, AS_WORDS),
    MEMBER(Offer, draining, AS_FLAG),
    MEMBERS(Offer, AS_NUMBER, memory, slots),
    MEMBER(Offer, toolchain, AS_JSON),
    {"toolchain", offsetof(Offer, abilities), AS_STRUCT, .shape = &abilities_shape});
/* clang-format on */

static bool add_toolchain(Db *db, const char *worker, const json_t *toolchain, GError **error)
{
    g_autofree char *selector = toolchain_selector(toolchain);
    g_autofree char *fingerprint = toolchain_fingerprint(toolchain);
    /* The contents are long, and only launchers read them. */
    g_autoptr(json_t) brief = json_copy((json_t *)toolchain);
    json_object_del(brief, "contents");
    return db_run(db, error,
                  "INSERT INTO toolchains (worker_id, selector, fingerprint, toolchain_json, contents_json, runs_json)"
                  " VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
                  TEXT(worker), TEXT(selector), TEXT(fingerprint), JSON(brief),
                  JSON(json_object_get(toolchain, "contents")), JSON(json_object_get(toolchain, "runs")));
}

bool workers_register(Db *db, const Worker *worker, GError **error)
{
    Digest profile = json_canonical_digest(worker->toolchains);
    if (!workers_remove(db, worker->id, error) ||
        !db_run(db, error,
                "INSERT INTO workers (id, namespace, public_key, name, slots, seen_at, memory, draining, profile)"
                " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                TEXT(worker->id), TEXT(worker->namespace), TEXT(worker->public_key), TEXT(worker->name),
                INT(worker->slots), INT(g_get_real_time()), INT(worker->memory), INT(worker->draining),
                TEXT(profile.hex)))
        return false;
    json_each (toolchain, worker->toolchains)
        if (!add_toolchain(db, worker->id, toolchain, error))
            return false;
    return true;
}

bool workers_remove(Db *db, const char *id, GError **error)
{
    db_notify(db, id);
    db_notify(db, TOPIC_OFFERS);
    return db_run(db, error, "UPDATE lanes SET held_by = NULL WHERE held_by = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM toolchains WHERE worker_id = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM workers WHERE id = $1", TEXT(id));
}

bool workers_forget(Db *db, int64_t seen_before, GError **error)
{
    return db_run(db, error, "DELETE FROM toolchains WHERE worker_id IN (SELECT id FROM workers WHERE seen_at < $1)",
                  INT(seen_before)) &&
           db_run(db, error, "DELETE FROM workers WHERE seen_at < $1", INT(seen_before));
}

Worker *workers_get(Db *db, const char *id, const char *kind, GError **error)
{
    g_autoptr(Worker) worker =
        db_one(db, error, &worker_shape,
               "SELECT workers.id, namespace, name, slots, seen_at, workers.memory, draining,"
               " CAST(SUM(held.memory * is_peer) AS BIGINT) AS asked, SUM(is_peer * is_plain) AS plain,"
               " CAST(SUM(expected_memory) AS BIGINT) AS expected, SUM(is_peer) AS peers,"
               " CAST(SUM(expected_memory * is_peer) AS BIGINT) AS peers_expected,"
               " MAX(expected_memory * is_peer) AS largest"
               " FROM workers LEFT JOIN (SELECT worker_id, memory, expected_memory,"
               " CASE WHEN kind = COALESCE($2, kind) AND lent = 0 THEN 1 ELSE 0 END AS is_peer,"
               " CASE WHEN memory = 0 THEN 1 ELSE 0 END AS is_plain FROM actions WHERE state = 'running')"
               " AS held ON worker_id = $1 WHERE workers.id = $1 GROUP BY workers.id",
               TEXT(id), TEXT(kind));
    if (!worker || worker->id)
        return g_steal_pointer(&worker);
    return fail_null(error, FARM_ERROR_GONE, "this worker is not registered; register again");
}

bool workers_touch(Db *db, const char *id, int64_t seen_at, GError **error)
{
    return db_run(db, error, "UPDATE workers SET seen_at = $1 WHERE id = $2", INT(seen_at), TEXT(id));
}

bool workers_forgive(Db *db, GError **error)
{
    return db_run(db, error,
                  "UPDATE workers SET seen_at = $1"
                  " WHERE seen_at < $1 AND seen_at > (SELECT MAX(seen_at) FROM workers) - $2",
                  INT(g_get_real_time() - WORKER_QUIET), INT(WORKER_QUIET));
}

bool workers_distrust(Db *db, const char *public_key, GError **error)
{
    return db_run(db, error, "UPDATE workers SET profile = id WHERE public_key = $1", TEXT(public_key)) &&
           db_run(db, error,
                  "UPDATE toolchains SET fingerprint = ''"
                  " WHERE worker_id IN (SELECT id FROM workers WHERE public_key = $1)",
                  TEXT(public_key));
}

json_t *workers_list(Db *db, const char *namespace, GError **error)
{
    json_t *workers =
        db_rows(db, error,
                "SELECT workers.id, name, slots, seen_at, workers.memory, draining,"
                " COUNT(CASE WHEN kind = 'job' THEN 1 END) AS jobs,"
                " COUNT(CASE WHEN kind = 'unit' AND is_pass = 0 THEN 1 END) AS units,"
                " COUNT(CASE WHEN is_pass = 1 THEN 1 END) AS passes,"
                " COUNT(CASE WHEN kind = 'unit' AND lent = 0 THEN 1 END) AS busy,"
                " CAST(COALESCE(SUM(expected_memory), 0) AS BIGINT) AS memory_in_use"
                " FROM workers LEFT JOIN actions ON state = 'running' AND worker_id = workers.id"
                " WHERE workers.namespace = $1 AND seen_at > $2 GROUP BY workers.id ORDER BY name, workers.id",
                TEXT(namespace), INT(g_get_real_time() - WORKER_SILENCE));
    json_each (worker, workers) {
        /* A slot holds a job and a unit at once, since a job mostly waits for its units. */
        int64_t busy = MAX(json_int(worker, "jobs"), json_int(worker, "busy"));
        json_object_set_new(worker, "busy", json_integer(MIN(busy, json_int(worker, "slots"))));
        json_object_set_new(worker, "draining", json_boolean(json_int(worker, "draining")));
    }
    return workers;
}

json_t *workers_lost(Db *db, const char *namespace, GError **error)
{
    return db_rows(
        db, error,
        "SELECT id, name, slots, seen_at FROM workers WHERE namespace = $1 AND seen_at <= $2 ORDER BY seen_at DESC",
        TEXT(namespace), INT(g_get_real_time() - WORKER_SILENCE));
}

json_t *workers_offers(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT worker_id, toolchain_json FROM toolchains JOIN workers ON id = worker_id"
                   " WHERE namespace = $1 AND seen_at > $2 ORDER BY selector",
                   TEXT(namespace), INT(g_get_real_time() - WORKER_SILENCE));
}

json_t *workers_toolchains(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT DISTINCT selector, fingerprint, toolchain_json, contents_json FROM toolchains JOIN workers "
                   "ON id = worker_id"
                   " WHERE namespace = $1 AND seen_at > $2 AND " IS_OWN " ORDER BY selector, fingerprint",
                   TEXT(namespace), INT(g_get_real_time() - WORKER_SILENCE));
}

GPtrArray *workers_distinct_offers(Db *db, const char *namespace, const char *selector, int64_t now, GError **error)
{
    return db_list(db, error, &offer_shape,
                   "SELECT selector, fingerprint, runs_json, draining, memory, slots,"
                   " CASE WHEN CAST($3 AS TEXT) IS NULL THEN toolchain_json END AS toolchain_json"
                   " FROM (SELECT MIN(id) AS id, draining, MAX(memory) AS memory, CAST(SUM(slots) AS BIGINT) AS slots"
                   " FROM workers WHERE namespace = $1 AND seen_at > $2 GROUP BY profile, draining) AS alike"
                   " JOIN toolchains ON worker_id = alike.id WHERE selector = COALESCE($3, selector) ORDER BY selector",
                   TEXT(namespace), INT(now - WORKER_SILENCE), TEXT(selector));
}

json_t *workers_holding(Db *db, const char *namespace, const char *environment, const char *kind, GError **error)
{
    return db_rows(db, error,
                   "SELECT name, memory, draining, slots - (SELECT COUNT(*) FROM actions WHERE state = 'running'"
                   " AND worker_id = workers.id AND kind = COALESCE($4, kind)) AS free"
                   " FROM toolchains JOIN workers ON id = worker_id WHERE namespace = $1 AND seen_at > $2"
                   " AND NOT " IS_OWN " AND runs_json LIKE '%' || $3 || '%' ORDER BY name",
                   TEXT(namespace), INT(g_get_real_time() - WORKER_QUIET), TEXT(environment), TEXT(kind));
}
