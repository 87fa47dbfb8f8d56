#include "server/db/copy.h"

bool copy_is_used(Db *db, bool *used, GError **error)
{
    g_autoptr(json_t) key = db_row(db, error, "SELECT name FROM keys LIMIT 1");
    *used = json_is_object(key);
    return key;
}

bool copy_check_unused(Db *db, GError **error)
{
    bool used;
    return copy_is_used(db, &used, error) &&
           (!used || fail(error, FARM_ERROR_CONFLICT,
                          "that database already holds a farm; name an empty one, or empty it if a move broke off"));
}

/* Statements are remembered by their address. */
static const char *lasting(char *sql)
{
    g_autofree char *own = sql;
    return g_intern_string(own);
}

typedef struct {
    const json_t *columns;
    const char *select;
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
    return (Table){columns,
                   lasting(g_strdup_printf("SELECT rowid AS id%s FROM %s WHERE rowid > $1 ORDER BY rowid LIMIT 50",
                                           aliases->str, name)),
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

static bool copy_table(Db *from, Db *to, const char *name, int64_t *count, GError **error)
{
    g_autoptr(json_t) columns = db_rows(from, error, "SELECT name, type FROM pragma_table_info($1)", TEXT(name));
    if (!columns || !db_send(to, lasting(g_strconcat("DELETE FROM ", name, NULL)), DB_VALUES(), error))
        return false;
    Table table = describe(name, columns);
    for (int64_t last = INT64_MIN;;) {
        g_autoptr(json_t) rows = db_execute(from, table.select, DB_VALUES(INT(last)), error);
        if (json_array_size(rows) == 0)
            return rows;
        json_each (row, rows) {
            if (!insert(to, &table, row, error))
                return false;
            last = json_int(row, "id");
            ++*count;
        }
    }
}

bool copy_tables(Db *from, Db *to, int64_t *rows, GError **error)
{
    g_autoptr(json_t) tables = db_rows(
        from, error, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name");
    g_autoptr(Transaction) transaction = tables ? db_begin_durable(to, error) : NULL;
    if (!transaction || !db_script(to, "SET LOCAL idle_in_transaction_session_timeout = 0", error) ||
        !copy_check_unused(to, error))
        return false;
    *rows = 0;
    json_each (table, tables)
        if (!copy_table(from, to, json_text(table, "name"), rows, error))
            return false;
    return db_commit(transaction, error);
}
