#include "server/db/settings.h"

static json_t *find(Db *db, const char *name, GError **error)
{
    return db_row(db, error, "SELECT value FROM settings WHERE name = $1", TEXT(name));
}

char *settings_get(Db *db, const char *name, GError **error)
{
    g_autoptr(json_t) row = find(db, name, error);
    return row ? g_strdup(json_text_or(row, "value", "")) : NULL;
}

char *settings_propose(Db *db, const char *name, const char *value, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin_durable(db, error);
    g_autoptr(json_t) row = transaction ? find(db, name, error) : NULL;
    if (!json_is_null(row))
        return g_strdup(json_text(row, "value"));
    bool kept = db_run(db, error, "INSERT INTO settings (name, value) VALUES ($1, $2)", TEXT(name), TEXT(value)) &&
                db_commit(transaction, error);
    return kept ? g_strdup(value) : NULL;
}

bool settings_drop(Db *db, const char *name, const char *value, GError **error)
{
    return db_run(db, error, "DELETE FROM settings WHERE name = $1 AND value = COALESCE($2, value)", TEXT(name),
                  TEXT(value));
}

bool settings_set(Db *db, const char *name, const char *value, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2",
                  TEXT(name), TEXT(value));
}
