#include "server/db/copy.h"

#include "server/db/settings.h"

bool copy_find_stage(Db *from, Db *to, CopyStage *stage, GError **error)
{
    g_autofree char *ours = db_farm_id(from, error);
    g_autofree char *theirs = ours ? db_farm_id(to, error) : NULL;
    *stage = COPY_WANTED;
    if (!theirs || !*theirs)
        return theirs;
    if (!g_str_equal(ours, theirs))
        return fail(error, FARM_ERROR_CONFLICT, "that database already holds a farm; name an empty one");
    g_autofree char *identity = db_identity(to, error);
    g_autofree char *new_unserved = identity ? settings_get(to, SETTING_MOVE, error) : NULL;
    g_autofree char *old_unserved = new_unserved ? settings_get(from, SETTING_MOVE, error) : NULL;
    if (!old_unserved || g_str_equal(new_unserved, identity))
        return old_unserved;
    *stage = COPY_IN_USE;
    return g_str_equal(old_unserved, identity) ||
           fail(error, FARM_ERROR_CONFLICT,
                "that database already holds a farm that began as this one, and each has been served on its own since; "
                "name an empty one to keep this one, or rename farm.db to farm.db.moved to keep that one");
}

/* Statements are remembered by their address. */
static const char *lasting(char *sql)
{
    g_autofree char *own = sql;
    return g_intern_string(own);
}

typedef struct {
    const json_t *columns;
    const char *aliases;
    const char *insert;
} Table;

/* Columns are read under their numbers, so that none is parsed as JSON. All values but bytes are written as text, which
 * can also be NULL. */
static Table describe(const char *name, const json_t *columns)
{
    g_autoptr(GString) aliases = g_string_new(NULL);
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL);
    json_each (column, columns) {
        const char *column_name = json_text(column, "name");
        g_string_append_printf(aliases, ", CAST(%s AS BLOB) AS \"%zu\"", column_name, column_index);
        g_string_append_printf(names, ",%s", column_name);
        g_string_append_printf(values, ",CAST($%zu AS %s)", column_index + 1, json_text(column, "type"));
    }
    return (Table){columns, g_intern_string(aliases->str),
                   lasting(g_strdup_printf("INSERT INTO %s (%s) VALUES (%s)", name, names->str + 1, values->str + 1))};
}

static bool insert(Db *to, const Table *table, const json_t *row, GError **error)
{
    g_autofree DbValue *values = g_new0(DbValue, json_array_size(table->columns) + 1);
    json_each (column, table->columns) {
        char number[24];
        g_snprintf(number, sizeof number, "%zu", column_index);
        const json_t *value = json_object_get(row, number);
        values[column_index] = g_str_equal(json_text(column, "type"), "BYTEA")
                                   ? BLOB(json_string_value(value), json_string_length(value))
                                   : TEXT(json_string_value(value));
    }
    return db_send(to, table->insert, values, error);
}

/* The columns that a table is stored by: its rowid, or else its primary key, which is all text. */
static json_t *find_order(Db *from, const char *name, GError **error)
{
    return db_rows(from, error,
                   "SELECT name, pk FROM pragma_table_info($1) WHERE pk > 0 AND (SELECT wr FROM pragma_table_list($1))"
                   " UNION ALL SELECT 'rowid', 0 FROM pragma_table_list($1) WHERE NOT wr ORDER BY 2",
                   TEXT(name));
}

/* The rows that follow `last`, or with NULL the first ones. */
static json_t *read_page(Db *from, const char *name, const Table *table, const json_t *order, const json_t *last,
                         GError **error)
{
    g_autoptr(GString) keys = g_string_new(NULL);
    g_autoptr(GString) marks = g_string_new(NULL);
    g_autofree DbValue *values = g_new0(DbValue, json_array_size(order) + 1);
    json_each (column, order) {
        const char *key = json_text(column, "name");
        g_string_append_printf(keys, ",%s", key);
        g_string_append_printf(marks, ",$%zu", column_index + 1);
        values[column_index] = g_str_equal(key, "rowid") ? INT(json_int(last, key)) : TEXT(json_text_or(last, key, ""));
    }
    const char *by = keys->str + 1;
    return db_execute(from,
                      lasting(g_strdup_printf("SELECT %s%s FROM %s WHERE (%s) > (%s) ORDER BY %s LIMIT 50", by,
                                              table->aliases, name, by, marks->str + 1, by)),
                      values, error);
}

static bool copy_table(Db *from, Db *to, const char *name, int64_t *count, GError **error)
{
    g_autoptr(json_t) columns = db_rows(from, error, "SELECT name, type FROM pragma_table_info($1)", TEXT(name));
    g_autoptr(json_t) order = columns ? find_order(from, name, error) : NULL;
    if (!order || !db_send(to, lasting(g_strconcat("DELETE FROM ", name, NULL)), DB_VALUES(), error))
        return false;
    Table table = describe(name, columns);
    for (g_autoptr(json_t) last = NULL;;) {
        g_autoptr(json_t) rows = read_page(from, name, &table, order, last, error);
        if (json_array_size(rows) == 0)
            return rows;
        json_each (row, rows)
            if (!insert(to, &table, row, error))
                return false;
        *count += (int64_t)json_array_size(rows);
        json_decref(last);
        last = json_incref(json_array_get(rows, json_array_size(rows) - 1));
    }
}

static bool mark_move(Db *from, Db *to, GError **error)
{
    g_autofree char *identity = db_identity(to, error);
    g_autoptr(Transaction) transaction = identity ? db_begin_durable(from, error) : NULL;
    return transaction && settings_set(from, SETTING_MOVE, identity, error) && db_commit(transaction, error);
}

bool copy_tables(Db *from, Db *to, int64_t *rows, GError **error)
{
    g_autoptr(json_t) tables = db_rows(
        from, error, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name");
    g_autoptr(Transaction) transaction = tables ? db_begin_durable(to, error) : NULL;
    CopyStage stage;
    *rows = 0;
    if (!transaction || !db_script(to, "SET LOCAL idle_in_transaction_session_timeout = 0", error) ||
        !copy_find_stage(from, to, &stage, error))
        return false;
    if (stage == COPY_IN_USE)
        return true;
    if (!mark_move(from, to, error))
        return false;
    json_each (table, tables)
        if (!copy_table(from, to, json_text(table, "name"), rows, error))
            return false;
    return db_commit(transaction, error);
}
