#include "server/db/upkeep.h"

#define ROWS_PER_PAGE 1000

json_t *upkeep_open_actions(Db *db, GError **error)
{
    return db_rows(db, error, "SELECT id, namespace FROM actions WHERE finished_at IS NULL");
}

bool upkeep_trim_logs(Db *db, int64_t size, GError **error)
{
    g_autoptr(json_t) old = db_rows(
        db, error,
        "SELECT id FROM (SELECT id, SUM(log_size) OVER (ORDER BY finished_at DESC) - log_size AS newer FROM actions"
        " WHERE log_size > 0 AND finished_at IS NOT NULL) AS kept WHERE newer > $1",
        INT(size));
    json_each (action, old)
        if (!db_run(db, error, "DELETE FROM logs WHERE action_id = $1", TEXT(json_text(action, "id"))) ||
            !db_run(db, error, "UPDATE actions SET log_size = 0 WHERE id = $1", TEXT(json_text(action, "id"))))
            return false;
    return old;
}

static bool forget_action(Db *db, const json_t *action, GError **error)
{
    const char *id = json_text(action, "id");
    return db_run(db, error, "DELETE FROM results WHERE action_id = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM logs WHERE action_id = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM action_bodies WHERE action_id = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM actions WHERE id = $1", TEXT(id));
}

bool upkeep_forget_jobs(Db *db, int64_t before, int64_t most, GError **error)
{
    g_autoptr(json_t) last_kept =
        db_row(db, error, "SELECT created_at FROM jobs ORDER BY created_at DESC LIMIT 1 OFFSET $1", INT(most - 1));
    g_autoptr(Transaction) transaction = last_kept ? db_begin(db, error) : NULL;
    if (!transaction ||
        !db_run(db, error, "DELETE FROM jobs WHERE created_at < $1 AND state NOT IN ('queued', 'running')",
                INT(MAX(before, json_int(last_kept, "created_at")))))
        return false;
    g_autoptr(json_t) unused = db_rows(
        db, error,
        "SELECT id FROM actions WHERE kind = 'job' AND NOT EXISTS (SELECT 1 FROM jobs WHERE action_id = actions.id)");
    json_each (action, unused)
        if (!forget_action(db, action, error))
            return false;
    return unused && db_commit(transaction, error);
}

/* These two go page by page, because one statement over millions of rows would hold up every request. */
static bool forget_dead_entries(Db *db, GError **error)
{
    g_autoptr(json_t) last = json_object();
    while (json_is_object(last)) {
        g_autoptr(json_t) from = g_steal_pointer(&last);
        const char *namespace = json_text_or(from, "namespace", ""), *tool = json_text_or(from, "tool", ""),
                   *scope = json_text_or(from, "scope", ""), *key = json_text_or(from, "key", "");
        last = db_row(db, error,
                      "SELECT namespace, tool, scope, key FROM cache_entries"
                      " WHERE (namespace, tool, scope, key) >= ($1, $2, $3, $4)"
                      " ORDER BY namespace, tool, scope, key LIMIT 1 OFFSET $5",
                      TEXT(namespace), TEXT(tool), TEXT(scope), TEXT(key), INT(ROWS_PER_PAGE));
        g_autoptr(Transaction) transaction = last ? db_begin(db, error) : NULL;
        if (!transaction ||
            !db_run(db, error,
                    "DELETE FROM cache_entries WHERE (namespace, tool, scope, key) IN ("
                    "SELECT namespace, tool, scope, key FROM (SELECT * FROM cache_entries"
                    " WHERE (namespace, tool, scope, key) >= ($1, $2, $3, $4)"
                    " ORDER BY namespace, tool, scope, key LIMIT $5) AS page WHERE NOT EXISTS ("
                    "SELECT 1 FROM blobs WHERE digest = page.digest AND namespace = page.namespace || '/cache'))",
                    TEXT(namespace), TEXT(tool), TEXT(scope), TEXT(key), INT(ROWS_PER_PAGE)) ||
            !db_commit(transaction, error))
            return false;
    }
    return true;
}

static bool forget_dead_chunks(Db *db, GError **error)
{
    g_autoptr(json_t) last = json_object();
    while (json_is_object(last)) {
        g_autoptr(json_t) from = g_steal_pointer(&last);
        const char *namespace = json_text_or(from, "namespace", ""), *scope = json_text_or(from, "scope", ""),
                   *digest = json_text_or(from, "digest", "");
        last = db_row(db, error,
                      "SELECT * FROM cache_chunks WHERE (namespace, scope, digest) >= ($1, $2, $3)"
                      " ORDER BY namespace, scope, digest LIMIT 1 OFFSET $4",
                      TEXT(namespace), TEXT(scope), TEXT(digest), INT(ROWS_PER_PAGE));
        g_autoptr(Transaction) transaction = last ? db_begin(db, error) : NULL;
        if (!transaction ||
            !db_run(db, error,
                    "DELETE FROM cache_chunks WHERE (namespace, scope, digest) IN ("
                    "SELECT namespace, scope, digest FROM (SELECT * FROM cache_chunks"
                    " WHERE (namespace, scope, digest) >= ($1, $2, $3)"
                    " ORDER BY namespace, scope, digest LIMIT $4) AS page WHERE NOT EXISTS ("
                    "SELECT 1 FROM blobs WHERE digest = page.digest AND namespace = page.namespace || '/cache'))",
                    TEXT(namespace), TEXT(scope), TEXT(digest), INT(ROWS_PER_PAGE)) ||
            !db_commit(transaction, error))
            return false;
    }
    return true;
}

bool upkeep_forget_evicted(Db *db, GError **error)
{
    return db_run(db, error,
                  "DELETE FROM unit_records WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE digest = record AND namespace "
                  "= unit_records.namespace)") &&
           forget_dead_entries(db, error) && forget_dead_chunks(db, error);
}

static bool add_count(json_t *counts, const char *name, json_t *deleted)
{
    json_object_set_new(counts, name, json_integer(json_int(counts, name) + (json_int_t)json_array_size(deleted)));
    return db_discard(deleted);
}

/* A bad artifact may come from a bad object, which the next build would otherwise take again. */
static bool purge_action(Db *db, const char *namespace, const json_t *action, json_t *counts, GError **error)
{
    json_each (record, json_object_get(json_object_get(action, "result"), "records"))
        if (!add_count(counts, "units",
                       db_rows(db, error,
                               "DELETE FROM unit_records WHERE record = $1 AND namespace = $2 RETURNING record",
                               TEXT(json_string_value(record)), TEXT(namespace))))
            return false;
    return add_count(counts, "results",
                     db_rows(db, error, "DELETE FROM results WHERE action_id = $1 RETURNING action_id",
                             TEXT(json_text(action, "id"))));
}

static bool purge_entries(Db *db, const char *namespace, const char *key_name, json_t *counts, GError **error)
{
    db_notify(db, TOPIC_WITHDRAWN);
    return json_object_update_new(counts, db_row(db, error,
                                                 "SELECT COUNT(*) AS entries FROM cache_entries"
                                                 " WHERE namespace = $1 AND key_name = $2",
                                                 TEXT(namespace), TEXT(key_name))) == 0 &&
           db_run(db, error, "DELETE FROM cache_entries WHERE namespace = $1 AND key_name = $2", TEXT(namespace),
                  TEXT(key_name));
}

/* Any job may hold an object from the worker, wherever it ran itself. `purged` has the records of its units. */
static bool purge_jobs(Db *db, const char *namespace, const char *job, const char *key_name, const char *worker,
                       const json_t *purged, json_t *counts, GError **error)
{
    g_autoptr(json_t) ids = db_rows(db, error,
                                    "SELECT DISTINCT action_id FROM jobs WHERE namespace = $1"
                                    " AND (id = $2 OR key_name = $3 OR CAST($4 AS TEXT) IS NOT NULL)",
                                    TEXT(namespace), TEXT(job), TEXT(key_name), TEXT(worker));
    json_each (id, ids) {
        g_autoptr(json_t) action = db_row(
            db, error,
            "SELECT id, worker_name, result_json FROM actions JOIN action_bodies ON action_id = id WHERE id = $1",
            TEXT(json_text(id, "action_id")));
        bool own = !worker || g_strcmp0(json_text(action, "worker_name"), worker) == 0, tainted = false;
        json_each (record, json_object_get(json_object_get(action, "result"), "records"))
            tainted |= json_is_string(record) && json_flag(purged, json_string_value(record));
        if (worker)
            json_object_del(action, "result");
        if (!action || ((own || tainted) && !purge_action(db, namespace, action, counts, error)))
            return false;
    }
    return ids;
}

json_t *upkeep_purge(Db *db, const char *namespace, const char *job, const char *key_name, const char *worker,
                     GError **error)
{
    g_autoptr(Transaction) transaction = db_begin_durable(db, error);
    g_autoptr(json_t) counts = json_pack("{si si}", "results", 0, "units", 0);
    if (!transaction || (key_name && !purge_entries(db, namespace, key_name, counts, error)))
        return NULL;
    g_autoptr(json_t) units = db_rows(
        db, error,
        "DELETE FROM unit_records WHERE namespace = $1 AND (worker_name = $2 OR key_name = $3) RETURNING record",
        TEXT(namespace), TEXT(worker), TEXT(key_name));
    g_autoptr(json_t) purged = json_object();
    json_each (unit, units)
        json_object_set_new(purged, json_text(unit, "record"), json_true());
    json_object_set_new(counts, "units", json_integer((json_int_t)json_array_size(units)));
    return units && purge_jobs(db, namespace, job, key_name, worker, purged, counts, error) &&
                   db_commit(transaction, error)
               ? g_steal_pointer(&counts)
               : NULL;
}
