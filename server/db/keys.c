#include "server/db/keys.h"

/* clang-format off */
static const Shape key_shape = SHAPE(Key, "a key",
    MEMBERS(Key, AS_TEXT, public_key, namespace, name, role, scope, kind),
    MEMBERS(Key, AS_NUMBER, expires_at, created_at, revoked_at));
/* clang-format on */

bool keys_add(Db *db, const Key *key, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin_durable(db, error);
    if (!transaction)
        return false;
    g_autoptr(json_t) added =
        db_row(db, error,
               "INSERT INTO keys (public_key, namespace, name, role, scope, created_at, expires_at, revoked_at, kind)"
               " VALUES ($1, $2, $3, $4, $5, $6, $7, 0, $8) ON CONFLICT DO NOTHING RETURNING name",
               TEXT(key->public_key), TEXT(key->namespace), TEXT(key->name), TEXT(key->role), TEXT(key->scope),
               INT(g_get_real_time()), INT(key->expires_at), TEXT(key->kind));
    if (json_is_null(added))
        return fail(error, FARM_ERROR_CONFLICT,
                    "there is already a key named '%s' or such a token, or this public key has been used before; "
                    "revoke the old one or "
                    "choose a new one",
                    key->name);
    return added && db_commit(transaction, error);
}

Key *keys_find(Db *db, const char *public_key, GError **error)
{
    return db_one(db, error, &key_shape, "SELECT * FROM keys WHERE public_key = $1", TEXT(public_key));
}

GPtrArray *keys_list(Db *db, const char *namespace, const char *kind, GError **error)
{
    return db_list(db, error, &key_shape,
                   "SELECT * FROM keys WHERE namespace = COALESCE($1, namespace) AND kind = $2 ORDER BY created_at",
                   TEXT(namespace), TEXT(kind));
}

Key *keys_revoke(Db *db, const char *namespace, const char *kind, const char *name, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin_durable(db, error);
    if (!transaction)
        return NULL;
    g_autoptr(Key) key = db_one(db, error, &key_shape,
                                "UPDATE keys SET revoked_at = $1 WHERE namespace = $2 AND name = $3 AND revoked_at = 0"
                                " AND kind = COALESCE($4, kind) RETURNING *",
                                INT(g_get_real_time()), TEXT(namespace), TEXT(name), TEXT(kind));
    db_notify(db, TOPIC_WITHDRAWN);
    return key && db_commit(transaction, error) ? g_steal_pointer(&key) : NULL;
}

bool keys_prolong(Db *db, const char *public_key, int64_t expires_at, GError **error)
{
    return db_run(db, error, "UPDATE keys SET expires_at = $1 WHERE public_key = $2 AND revoked_at = 0",
                  INT(expires_at), TEXT(public_key));
}

bool keys_forget(Db *db, const char *scope, int64_t expired_before, GError **error)
{
    return db_run(db, error, "DELETE FROM keys WHERE scope = $1 AND expires_at < $2", TEXT(scope), INT(expired_before));
}

bool keys_use_nonce(Db *db, const char *public_key, const char *nonce, int64_t created, bool *is_new, GError **error)
{
    g_autoptr(json_t) added =
        db_row(db, error,
               "INSERT INTO nonces (created, public_key, nonce) SELECT $1, $2, $3"
               " WHERE set_config('synchronous_commit', 'off', true) = 'off' ON CONFLICT DO NOTHING RETURNING created",
               INT(created), TEXT(public_key), TEXT(nonce));
    *is_new = json_is_object(added);
    return added;
}

bool keys_add_nonce(Db *db, const char *public_key, const char *nonce, int64_t created, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO nonces (created, public_key, nonce) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                  INT(created), TEXT(public_key), TEXT(nonce));
}

bool keys_find_nonce(Db *db, const char *public_key, const char *nonce, bool *is_new, GError **error)
{
    static const char sql[] = "SELECT created FROM nonces WHERE public_key = $1 AND nonce = $2";
    g_autoptr(json_t) rows = db_peek(db, sql, TEXT(public_key), TEXT(nonce));
    rows = rows ? rows : db_rows(db, error, sql, TEXT(public_key), TEXT(nonce));
    *is_new = json_array_size(rows) == 0;
    return rows;
}

bool keys_latest_nonce(Db *db, int64_t *created, GError **error)
{
    g_autoptr(json_t) row = db_row(db, error, "SELECT MAX(created) AS created FROM nonces");
    *created = json_int(row, "created");
    return row;
}

bool keys_forget_nonces(Db *db, int64_t created_before, GError **error)
{
    return db_run(db, error, "DELETE FROM nonces WHERE created < $1", INT(created_before));
}

bool sessions_add(Db *db, const char *id, const char *kind, const char *public_key, int64_t expires_at, GError **error)
{
    return db_run(db, error, "DELETE FROM sessions WHERE expires_at < $1", INT(g_get_real_time())) &&
           db_run(db, error, "INSERT INTO sessions (id, kind, public_key, expires_at) VALUES ($1, $2, $3, $4)",
                  TEXT(id), TEXT(kind), TEXT(public_key), INT(expires_at));
}

Key *sessions_find_key(Db *db, const char *id, GError **error)
{
    return db_one(db, error, &key_shape,
                  "SELECT keys.* FROM sessions JOIN keys ON keys.public_key = sessions.public_key"
                  " WHERE id = $1 AND sessions.kind = 'cookie' AND sessions.expires_at > $2",
                  TEXT(id), INT(g_get_real_time()));
}

Key *sessions_take(Db *db, const char *id, const char *kind, GError **error)
{
    return db_one(db, error, &key_shape,
                  "DELETE FROM sessions WHERE id = $1 AND kind = $2 AND expires_at > $3 RETURNING public_key", TEXT(id),
                  TEXT(kind), INT(g_get_real_time()));
}
