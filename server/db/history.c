#include "server/db/history.h"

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

json_t *spans_open_passes(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT selector, need_json, state, count FROM lanes JOIN (SELECT lane_id, state, COUNT(*) AS count"
                   " FROM actions WHERE finished_at IS NULL AND kind = 'unit' AND is_pass = 1 GROUP BY lane_id, state)"
                   " AS passes ON lane_id = id WHERE namespace = $1",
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

bool tallies_add(Db *db, const char *namespace, const char *name, int64_t amount, int64_t second, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO tallies (namespace, name, amount, step, start) VALUES"
                  " ($1, $2, $3, 60, $4 / 60 * 60), ($1, $2, $3, 1800, $4 / 1800 * 1800),"
                  " ($1, $2, $3, 10800, $4 / 10800 * 10800), ($1, $2, $3, 86400, $4 / 86400 * 86400)"
                  " ON CONFLICT (namespace, step, start, name) DO UPDATE SET amount = tallies.amount + $3",
                  TEXT(namespace), TEXT(name), INT(amount), INT(second));
}

json_t *tallies_read(Db *db, const char *namespace, int64_t step, int64_t since, GError **error)
{
    return db_rows(db, error,
                   "SELECT start, name, amount FROM tallies WHERE namespace = $1 AND step = $2 AND start >= $3",
                   TEXT(namespace), INT(step), INT(since));
}

json_t *tallies_sum(Db *db, const char *namespace, int64_t step, int64_t since, GError **error)
{
    return db_rows(db, error,
                   "SELECT name, CAST(SUM(amount) AS BIGINT) AS amount FROM tallies"
                   " WHERE namespace = $1 AND step = $2 AND start >= $3 GROUP BY name",
                   TEXT(namespace), INT(step), INT(since));
}

bool tallies_forget(Db *db, int64_t second, int64_t count, GError **error)
{
    return db_run(db, error, "DELETE FROM tallies WHERE start < $1 - step * $2", INT(second), INT(count));
}
