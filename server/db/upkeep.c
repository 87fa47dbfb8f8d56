#include "server/db/upkeep.h"

#define ROWS_PER_PAGE 1000

#define HAS_LOG "log_size > 0 AND finished_at IS NOT NULL"
#define LOG_PARTY "actions.namespace || '/' || COALESCE((SELECT scope FROM keys WHERE public_key = owner), 'main')"
#define JOB_PARTY                                                                                                      \
    "jobs.namespace || '/' || COALESCE((SELECT scope FROM keys WHERE public_key = jobs.public_key), 'main')"

json_t *upkeep_total(Db *db, Kept kept, GError **error)
{
    return kept == KEPT_JOBS
               ? db_row(db, error, "SELECT COUNT(*) AS size FROM jobs")
               : db_row(db, error, "SELECT CAST(SUM(log_size) AS BIGINT) AS size FROM actions WHERE " HAS_LOG);
}

json_t *upkeep_by_party(Db *db, Kept kept, GError **error)
{
    if (kept == KEPT_JOBS)
        return db_rows(db, error, "SELECT " JOB_PARTY " AS party, COUNT(*) AS size FROM jobs GROUP BY 1");
    return db_rows(db, error,
                   "SELECT " LOG_PARTY " AS party, CAST(SUM(log_size) AS BIGINT) AS size FROM actions WHERE " HAS_LOG
                   " GROUP BY 1");
}

json_t *upkeep_after(Db *db, Kept kept, const json_t *row, GError **error)
{
    if (kept == KEPT_JOBS)
        return db_rows(db, error,
                       "SELECT id, namespace, created_at, 1 AS size, " JOB_PARTY " AS party FROM jobs"
                       " WHERE (namespace, created_at, id) > ($1, $2, $3) AND state NOT IN ('queued', 'running')"
                       " ORDER BY namespace, created_at, id LIMIT $4",
                       TEXT(json_text_or(row, "namespace", "")), INT(json_int(row, "created_at")),
                       TEXT(json_text_or(row, "id", "")), INT(ROWS_PER_PAGE));
    return db_rows(db, error,
                   "SELECT id, finished_at, log_size AS size, " LOG_PARTY " AS party FROM actions WHERE " HAS_LOG
                   " AND (finished_at, log_size, id) > ($1, $2, $3) ORDER BY finished_at, log_size, id LIMIT $4",
                   INT(json_int(row, "finished_at")), INT(json_int(row, "size")), TEXT(json_text_or(row, "id", "")),
                   INT(ROWS_PER_PAGE));
}

bool upkeep_drop(Db *db, Kept kept, const char *id, GError **error)
{
    if (kept == KEPT_JOBS)
        return db_run(db, error, "DELETE FROM jobs WHERE id = $1", TEXT(id));
    return db_run(db, error, "DELETE FROM logs WHERE action_id = $1", TEXT(id)) &&
           db_run(db, error, "UPDATE actions SET log_size = 0 WHERE id = $1", TEXT(id));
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

/* The two statements for a table of the CI cache: one finds where the page after `marks` starts, and one clears the
 * page that starts there. */
#define PAGE(table, key, marks) " FROM " table " WHERE (" key ") >= (" marks ") ORDER BY " key
#define IS_DEAD "NOT EXISTS (SELECT 1 FROM blobs WHERE digest = page.digest AND namespace = page.namespace || '/cache')"
#define CLEARING(table, key, marks)                                                                                    \
    "SELECT " key PAGE(table, key, marks) " LIMIT 1 OFFSET $1",                                                        \
        "DELETE FROM " table " WHERE (" key ") IN (SELECT " key                                                        \
        " FROM (SELECT *" PAGE(table, key, marks) " LIMIT $1) AS page WHERE " IS_DEAD ")"

/* It goes page by page, because one statement over millions of rows would hold up every request. */
static bool forget_dead(Db *db, Words key, const char *find_next, const char *clear, GError **error)
{
    g_autoptr(json_t) next = json_object();
    while (json_is_object(next)) {
        g_autoptr(json_t) from = g_steal_pointer(&next);
        DbValue values[6] = {INT(ROWS_PER_PAGE)};
        for (size_t i = 0; key[i]; i++)
            values[i + 1] = TEXT(json_text_or(from, key[i], ""));
        next = rows_take_first(db_execute(db, find_next, values, error));
        g_autoptr(Transaction) transaction = next ? db_begin(db, error) : NULL;
        if (!transaction || !db_send(db, clear, values, error) || !db_commit(transaction, error))
            return false;
    }
    return true;
}

bool upkeep_forget_evicted(Db *db, GError **error)
{
    return db_run(db, error,
                  "DELETE FROM unit_records WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE digest = record AND namespace "
                  "= unit_records.namespace)") &&
           db_run(db, error, "DELETE FROM blob_totals WHERE blobs = 0") &&
           forget_dead(db, WORDS("namespace", "tool", "scope", "key"),
                       CLEARING("cache_entries", "namespace, tool, scope, key", "$2, $3, $4, $5"), error) &&
           forget_dead(db, WORDS("namespace", "scope", "digest"),
                       CLEARING("cache_chunks", "namespace, scope, digest", "$2, $3, $4"), error);
}
