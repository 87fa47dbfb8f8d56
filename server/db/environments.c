#include "server/db/environments.h"

#define MAX_LISTED 200
/* Most jobs then write nothing here. */
#define USE_RESOLUTION G_TIME_SPAN_MINUTE

static json_t *find(Db *db, const char *namespace, const char *id, GError **error)
{
    return db_row(db, error, "SELECT used_at FROM environments WHERE namespace = $1 AND id = $2", TEXT(namespace),
                  TEXT(id));
}

bool environments_note(Db *db, const char *namespace, const char *id, const json_t *description, int64_t size,
                       GError **error)
{
    int64_t now = g_get_real_time();
    g_autoptr(json_t) row = find(db, namespace, id, error);
    if (!row || json_int(row, "used_at") > now - USE_RESOLUTION)
        return row;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction &&
           db_run(db, error,
                  "INSERT INTO environments (namespace, id, description_json, size, used_at)"
                  " VALUES ($1, $2, $3, $4, $5)"
                  " ON CONFLICT (namespace, id) DO UPDATE SET description_json = $3, used_at = $5",
                  TEXT(namespace), TEXT(id), JSON(description), INT(size), INT(now)) &&
           db_commit(transaction, error);
}

bool environments_has(Db *db, const char *namespace, const char *id, bool *known, GError **error)
{
    g_autoptr(json_t) row = find(db, namespace, id, error);
    *known = json_is_object(row);
    return row;
}

json_t *environments_list(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT id, description_json, size, used_at FROM environments WHERE namespace = $1"
                   " ORDER BY used_at DESC LIMIT $2",
                   TEXT(namespace), INT(MAX_LISTED));
}

bool environments_forget(Db *db, int64_t used_before, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction &&
           db_run(db, error, "DELETE FROM environments WHERE used_at < $1 AND id NOT LIKE 'sha256:%'",
                  INT(used_before)) &&
           db_commit(transaction, error);
}
