#include "server/db/engine.h"

#include <sqlite3.h>

struct Connection {
    sqlite3 *handle;
    GHashTable *statements; /* by the address of their SQL */
};

static bool fail_sqlite(Connection *connection, GError **error)
{
    if (sqlite3_errcode(connection->handle) == SQLITE_FULL ||
        sqlite3_extended_errcode(connection->handle) == SQLITE_IOERR_SHMSIZE)
        return fail(error, FARM_ERROR_DISK_FULL, "the farm's disk is full; it takes writes again once there is room");
    int code = sqlite3_errcode(connection->handle);
    return fail(error, FARM_ERROR_SYSTEM, "the farm's database failed: %s%s", sqlite3_errmsg(connection->handle),
                code == SQLITE_NOTADB || code == SQLITE_CORRUPT ? "; restore farm.db from a backup" : "");
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static bool script(Connection *connection, const char *sql, GError **error)
{
    return sqlite3_exec(connection->handle, sql, NULL, NULL, NULL) == SQLITE_OK || fail_sqlite(connection, error);
}

static void disconnect(Connection *connection)
{
    g_hash_table_unref(connection->statements);
    sqlite3_close(connection->handle);
    g_free(connection);
}

static Connection *connect_to(const char *path, GError **error)
{
    /* Otherwise each allocation takes a lock. This has no effect after the first connection. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    Connection *connection = g_new0(Connection, 1);
    connection->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if ((sqlite3_open_v2(path, &connection->handle, flags, NULL) == SQLITE_OK || fail_sqlite(connection, error)) &&
        /* Otherwise a statement whose values bear on a partial index is compiled anew for each run. */
        sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_ENABLE_QPSG, 1, NULL) == SQLITE_OK &&
        script(connection,
               "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
               " PRAGMA cache_size = -12000; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 2500",
               error))
        return connection;
    disconnect(connection);
    return NULL;
}

static int bind_value(sqlite3_stmt *statement, int index, const DbValue *value)
{
    if (value->type == DB_INT)
        return sqlite3_bind_int64(statement, index, value->number);
    if (value->type == DB_BLOB)
        return sqlite3_bind_blob64(statement, index, value->data, (sqlite3_uint64)value->number, SQLITE_STATIC);
    if (value->type == DB_JSON && value->data)
        return sqlite3_bind_text(statement, index, json_canonical(value->data), -1, g_free);
    return sqlite3_bind_text(statement, index, value->data, -1, SQLITE_STATIC);
}

/* SQLite numbers parameters in the order that they first appear, whatever their names. */
static bool bind_values(sqlite3_stmt *statement, const DbValue *values)
{
    for (int index = 1; index <= sqlite3_bind_parameter_count(statement); index++) {
        long number = strtol(sqlite3_bind_parameter_name(statement, index) + 1, NULL, 10);
        if (bind_value(statement, index, &values[number - 1]) != SQLITE_OK)
            return false;
    }
    return true;
}

static json_t *read_row(sqlite3_stmt *statement)
{
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        const char *name = sqlite3_column_name(statement, i);
        int type = sqlite3_column_type(statement, i);
        if (type == SQLITE_INTEGER) {
            json_object_set_new_nocheck(row, name, json_integer(sqlite3_column_int64(statement, i)));
        } else if (type != SQLITE_NULL) {
            const char *data = sqlite3_column_blob(statement, i);
            rows_set_text(row, name, data, (size_t)sqlite3_column_bytes(statement, i));
        }
    }
    return row;
}

static json_t *execute(Connection *connection, const char *sql, const DbValue *values, GError **error)
{
    sqlite3_stmt *statement = g_hash_table_lookup(connection->statements, sql);
    if (!statement) {
        if (sqlite3_prepare_v3(connection->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK) {
            fail_sqlite(connection, error);
            return NULL;
        }
        g_hash_table_insert(connection->statements, (void *)sql, statement);
    }
    g_autoptr(json_t) rows = json_array();
    int step = SQLITE_ERROR;
    if (bind_values(statement, values))
        while ((step = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(rows, read_row(statement));
    bool done = step == SQLITE_DONE || fail_sqlite(connection, error);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return done ? g_steal_pointer(&rows) : NULL;
}

static bool run(Connection *connection, const char *sql, const DbValue *values, GError **error)
{
    return rows_discard(execute(connection, sql, values, error));
}

static bool begin(Connection *connection, int shard G_GNUC_UNUSED, bool durable, GError **error)
{
    return (!durable || script(connection, "PRAGMA synchronous = FULL", error)) &&
           run(connection, "BEGIN IMMEDIATE", DB_VALUES(), error);
}

static bool commit(Connection *connection, Words news G_GNUC_UNUSED, bool light G_GNUC_UNUSED, GError **error)
{
    return run(connection, "COMMIT", DB_VALUES(), error);
}

static void end(Connection *connection, bool durable)
{
    if (!sqlite3_get_autocommit(connection->handle))
        run(connection, "ROLLBACK", DB_VALUES(), NULL);
    if (durable)
        script(connection, "PRAGMA synchronous = NORMAL", NULL);
}

const Engine sqlite_engine = {4, true, connect_to, disconnect, NULL, execute, run, script, begin, commit, end};
