#include "server/db/upkeep.h"

#define ROWS_PER_PAGE 1000

#define HAS_LOG "log_size > 0 AND finished_at IS NOT NULL"
#define LOG_PARTY "actions.namespace || '/' || COALESCE((SELECT scope FROM keys WHERE public_key = owner), 'main')"
#define JOB_PARTY                                                                                                      \
    "jobs.namespace || '/' || COALESCE((SELECT scope FROM keys WHERE public_key = jobs.public_key), 'main')"

json_t *upkeep_logs_total(Db *db, GError **error)
{
    return db_row(db, error, "SELECT CAST(SUM(log_size) AS BIGINT) AS size FROM actions WHERE " HAS_LOG);
}

json_t *upkeep_logs_by_party(Db *db, GError **error)
{
    return db_rows(db, error,
                   "SELECT " LOG_PARTY " AS party, CAST(SUM(log_size) AS BIGINT) AS size FROM actions WHERE " HAS_LOG
                   " GROUP BY 1");
}

json_t *upkeep_logs_after(Db *db, const json_t *row, GError **error)
{
    return db_rows(db, error,
                   "SELECT id, finished_at, log_size AS size, " LOG_PARTY " AS party FROM actions WHERE " HAS_LOG
                   " AND (finished_at, log_size, id) > ($1, $2, $3) ORDER BY finished_at, log_size, id LIMIT $4",
                   INT(json_int(row, "finished_at")), INT(json_int(row, "size")), TEXT(json_text_or(row, "id", "")),
                   INT(ROWS_PER_PAGE));
}

bool upkeep_drop_log(Db *db, const char *id, GError **error)
{
    return db_run(db, error, "DELETE FROM logs WHERE action_id = $1", TEXT(id)) &&
           db_run(db, error, "UPDATE actions SET log_size = 0 WHERE id = $1", TEXT(id));
}

json_t *upkeep_jobs_total(Db *db, GError **error)
{
    return db_row(db, error, "SELECT COUNT(*) AS size FROM jobs");
}

json_t *upkeep_jobs_by_party(Db *db, GError **error)
{
    return db_rows(db, error, "SELECT " JOB_PARTY " AS party, COUNT(*) AS size FROM jobs GROUP BY 1");
}

json_t *upkeep_jobs_after(Db *db, const json_t *row, GError **error)
{
    return db_rows(db, error,
                   "SELECT id, namespace, created_at, 1 AS size, " JOB_PARTY " AS party FROM jobs"
                   " WHERE (namespace, created_at, id) > ($1, $2, $3) AND state NOT IN ('queued', 'running')"
                   " ORDER BY namespace, created_at, id LIMIT $4",
                   TEXT(json_text_or(row, "namespace", "")), INT(json_int(row, "created_at")),
                   TEXT(json_text_or(row, "id", "")), INT(ROWS_PER_PAGE));
}

bool upkeep_drop_job(Db *db, const char *id, GError **error)
{
    return db_run(db, error, "DELETE FROM jobs WHERE id = $1", TEXT(id));
}

static bool forget_action(Db *db, const json_t *action, GError **error)
{
    const char *id = json_text(action, "id");
    return db_run(db, error, "DELETE FROM results WHERE action_id = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM logs WHERE action_id = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM action_bodies WHERE action_id = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM actions WHERE id = $1", TEXT(id));
}

bool upkeep_forget_jobs(Db *db, int64_t before, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(db, error);
    if (!transaction ||
        !db_run(db, error, "DELETE FROM jobs WHERE created_at < $1 AND state NOT IN ('queued', 'running')",
                INT(before)))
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
           db_run(db, error, "DELETE FROM blob_totals WHERE blobs = 0") && forget_dead_entries(db, error) &&
           forget_dead_chunks(db, error);
}
