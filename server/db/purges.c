#include "server/db/purges.h"

static bool add_count(json_t *counts, const char *name, json_t *deleted)
{
    json_object_set_new(counts, name, json_integer(json_int(counts, name) + (json_int_t)json_array_size(deleted)));
    return rows_discard(deleted);
}

static bool forget_units(Db *db, const char *namespace, const json_t *result, json_t *counts, GError **error)
{
    json_each (record, json_object_get(result, "records"))
        if (!add_count(counts, "units",
                       db_rows(db, error,
                               "DELETE FROM unit_records WHERE record = $1 AND namespace = $2 RETURNING record",
                               TEXT(json_string_value(record)), TEXT(namespace))))
            return false;
    return true;
}

static bool end_result(Db *db, const Purge *purge, const json_t *action, json_t *counts, GError **error)
{
    const char *id = json_text(action, "id");
    json_t *result = json_object_get(action, "result");
    if (json_object_del(result, "artifacts") < 0)
        return true;
    json_object_set_new(result, "purged", json_true());
    return db_run(db, error, "UPDATE action_bodies SET result_json = $1 WHERE action_id = $2", JSON(result),
                  TEXT(id)) &&
           db_run(db, error, "UPDATE jobs SET message = $1 WHERE action_id = $2 AND state = 'succeeded'",
                  TEXT(purge->reason), TEXT(id)) &&
           add_count(counts, "results",
                     db_rows(db, error, "DELETE FROM results WHERE action_id = $1 RETURNING action_id", TEXT(id)));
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
static bool purge_jobs(Db *db, const Purge *purge, const json_t *purged, json_t *counts, GError **error)
{
    g_autoptr(json_t) ids =
        db_rows(db, error,
                "SELECT DISTINCT action_id FROM jobs WHERE namespace = $1"
                " AND (id = $2 OR key_name = $3 OR CAST($4 AS TEXT) IS NOT NULL)",
                TEXT(purge->namespace), TEXT(purge->job), TEXT(purge->key_name), TEXT(purge->worker));
    json_each (id, ids) {
        g_autoptr(json_t) action = db_row(
            db, error,
            "SELECT id, worker_name, result_json FROM actions JOIN action_bodies ON action_id = id WHERE id = $1",
            TEXT(json_text(id, "action_id")));
        const json_t *result = json_object_get(action, "result");
        bool ends = !purge->worker || g_strcmp0(json_text(action, "worker_name"), purge->worker) == 0;
        json_each (record, json_object_get(result, "records"))
            ends |= json_is_string(record) && json_flag(purged, json_string_value(record));
        /* A bad artifact may come from a bad object, which the next build would otherwise take again. */
        if (!action || (!purge->worker && !forget_units(db, purge->namespace, result, counts, error)) ||
            (ends && !end_result(db, purge, action, counts, error)))
            return false;
    }
    return ids;
}

static bool note_time(Db *db, const char *namespace, GError **error)
{
    g_autofree char *now = g_strdup_printf("%" G_GINT64_FORMAT, g_get_real_time());
    return db_run(db, error,
                  "INSERT INTO settings (name, value) VALUES ('purged in ' || $1, $2)"
                  " ON CONFLICT (name) DO UPDATE SET value = $2",
                  TEXT(namespace), TEXT(now));
}

json_t *purges_run(Db *db, const Purge *purge, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin_durable(db, error);
    g_autoptr(json_t) counts = json_pack("{si si}", "results", 0, "units", 0);
    if (!transaction || (purge->key_name && !purge_entries(db, purge->namespace, purge->key_name, counts, error)))
        return NULL;
    g_autoptr(json_t) units = db_rows(
        db, error,
        "DELETE FROM unit_records WHERE namespace = $1 AND (worker_name = $2 OR key_name = $3) RETURNING record",
        TEXT(purge->namespace), TEXT(purge->worker), TEXT(purge->key_name));
    g_autoptr(json_t) purged = json_object();
    json_each (unit, units)
        json_object_set_new(purged, json_text(unit, "record"), json_true());
    json_object_set_new(counts, "units", json_integer((json_int_t)json_array_size(units)));
    return units && purge_jobs(db, purge, purged, counts, error) && note_time(db, purge->namespace, error) &&
                   db_commit(transaction, error)
               ? g_steal_pointer(&counts)
               : NULL;
}

bool purges_last(Db *db, const char *namespace, int64_t *time, GError **error)
{
    g_autoptr(json_t) row =
        db_row(db, error, "SELECT value FROM settings WHERE name = 'purged in ' || $1", TEXT(namespace));
    *time = g_ascii_strtoll(json_text_or(row, "value", "0"), NULL, 10);
    return row;
}

bool purges_touch(Db *db, const Action *action, const Result *result, bool *touched, GError **error)
{
    int64_t last = 0;
    *touched = false;
    if (result->records && *result->records && !purges_last(db, action->namespace, &last, error))
        return false;
    strv_each (record, last >= action->started_at ? result->records : NULL) {
        g_autoptr(json_t) row =
            db_row(db, error, "SELECT record FROM unit_records WHERE record = $1 AND namespace = $2", TEXT(record),
                   TEXT(action->namespace));
        *touched = json_is_null(row);
        if (!row || *touched)
            return row;
    }
    return true;
}
