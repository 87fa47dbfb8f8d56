#include "server/db/spans.h"

json_t *spans_count(Db *db, const char *action, GError **error)
{
    return db_row(db, error, "SELECT CAST(SUM(count) AS BIGINT) AS count FROM spans WHERE action_id = $1",
                  TEXT(action));
}

bool spans_add(Db *db, const char *action, const json_t *units, GError **error)
{
    return db_run(db, error, "INSERT INTO spans (action_id, kept_at, count, units_json) VALUES ($1, $2, $3, $4)",
                  TEXT(action), INT(g_get_real_time()), INT(json_array_size(units)), JSON(units));
}

json_t *spans_read(Db *db, const char *action, GError **error)
{
    return db_rows(db, error, "SELECT count, units_json AS text FROM spans WHERE action_id = $1", TEXT(action));
}

GPtrArray *spans_running(Db *db, const char *action, int64_t most, GError **error)
{
    return db_list(db, error, &action_shape,
                   "SELECT * FROM actions WHERE state = 'running' AND parent_id = $1 LIMIT $2", TEXT(action),
                   INT(most));
}

json_t *spans_running_by_worker(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT worker_id, COUNT(*) AS count FROM actions"
                   " WHERE state = 'running' AND kind = 'unit' AND namespace = $1 GROUP BY worker_id",
                   TEXT(namespace));
}

bool spans_forget(Db *db, int64_t before, int64_t most, GError **error)
{
    g_autoptr(json_t) last = db_row(db, error,
                                    "SELECT kept_at FROM (SELECT kept_at, SUM(count) OVER (ORDER BY kept_at DESC) AS"
                                    " newer FROM spans) AS kept WHERE newer > $1 ORDER BY kept_at DESC LIMIT 1",
                                    INT(most));
    return last &&
           db_run(db, error, "DELETE FROM spans WHERE kept_at <= $1", INT(MAX(before, json_int(last, "kept_at"))));
}
