#include "server/db/sessions.h"

bool sessions_add(Db *db, const char *id, const char *kind, const char *public_key, int64_t expires_at, GError **error)
{
    return db_run(db, error, "DELETE FROM sessions WHERE expires_at < $1", INT(g_get_real_time())) &&
           db_run(db, error, "INSERT INTO sessions (id, kind, public_key, expires_at) VALUES ($1, $2, $3, $4)",
                  TEXT(id), TEXT(kind), TEXT(public_key), INT(expires_at));
}

json_t *sessions_find_key(Db *db, const char *id, GError **error)
{
    return db_row(db, error,
                  "SELECT keys.* FROM sessions JOIN keys ON keys.public_key = sessions.public_key"
                  " WHERE id = $1 AND sessions.kind = 'cookie' AND sessions.expires_at > $2",
                  TEXT(id), INT(g_get_real_time()));
}

json_t *sessions_take(Db *db, const char *id, const char *kind, GError **error)
{
    return db_row(db, error, "DELETE FROM sessions WHERE id = $1 AND kind = $2 AND expires_at > $3 RETURNING *",
                  TEXT(id), TEXT(kind), INT(g_get_real_time()));
}
