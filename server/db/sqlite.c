#include "server/db/db.h"

#include <sqlite3.h>
#include <string.h>

struct Transaction {
    Db *db;
    bool durable;
    bool committed;
    GPtrArray *topics;
};

/* SQLite has one writer at a time. Queueing on a mutex for one connection is far quicker than its busy handler. */
struct Db {
    GRecMutex lock;
    sqlite3 *connection;
    GHashTable *statements; /* by the address of their SQL */
    Transaction *transaction;
    GAsyncQueue *writes; /* of Write */
    void (*listener)(const char *topic, void *context);
    void *listener_context;
};

static bool fail_sqlite(Db *db, GError **error)
{
    if (sqlite3_errcode(db->connection) == SQLITE_FULL ||
        sqlite3_extended_errcode(db->connection) == SQLITE_IOERR_SHMSIZE)
        return fail(error, FARM_ERROR_DISK_FULL, "the farm's disk is full; it takes writes again once there is room");
    return fail(error, FARM_ERROR_SYSTEM, "the farm's database failed: %s", sqlite3_errmsg(db->connection));
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

Db *db_open(const char *path, GError **error)
{
    g_autoptr(Db) db = g_new0(Db, 1);
    g_rec_mutex_init(&db->lock);
    db->writes = g_async_queue_new();
    db->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    bool ready =
        (sqlite3_open_v2(path, &db->connection, flags, NULL) == SQLITE_OK || fail_sqlite(db, error)) &&
        db_script(db, "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error) &&
        db_migrate(db, error);
    if (ready)
        return g_steal_pointer(&db);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}

void db_free(Db *db)
{
    g_hash_table_unref(db->statements);
    g_async_queue_unref(db->writes);
    sqlite3_close(db->connection);
    g_rec_mutex_clear(&db->lock);
    g_free(db);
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
            size_t size = (size_t)sqlite3_column_bytes(statement, i);
            if (g_str_has_suffix(name, "_json"))
                json_object_setn_new(row, name, strlen(name) - strlen("_json"), json_parse(data, size, name, NULL));
            else
                json_object_set_new_nocheck(row, name, json_stringn_nocheck(size ? data : "", size));
        }
    }
    return row;
}

json_t *db_execute(Db *db, const char *sql, const DbValue *values, GError **error)
{
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&db->lock);
    sqlite3_stmt *statement = g_hash_table_lookup(db->statements, sql);
    if (!statement) {
        if (sqlite3_prepare_v3(db->connection, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK) {
            fail_sqlite(db, error);
            return NULL;
        }
        g_hash_table_insert(db->statements, (void *)sql, statement);
    }
    g_autoptr(json_t) rows = json_array();
    int step = SQLITE_ERROR;
    if (bind_values(statement, values))
        while ((step = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(rows, read_row(statement));
    bool done = step == SQLITE_DONE || fail_sqlite(db, error);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return done ? g_steal_pointer(&rows) : NULL;
}

json_t *db_take_first(json_t *rows)
{
    json_t *first = json_array_size(rows) ? json_incref(json_array_get(rows, 0)) : rows ? json_null() : NULL;
    json_decref(rows);
    return first;
}

bool db_discard(json_t *rows)
{
    bool succeeded = rows;
    json_decref(rows);
    return succeeded;
}

bool db_script(Db *db, const char *sql, GError **error)
{
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&db->lock);
    return sqlite3_exec(db->connection, sql, NULL, NULL, NULL) == SQLITE_OK || fail_sqlite(db, error);
}

bool db_check(Db *db, GError **error)
{
    g_autoptr(json_t) verdict = db_row(db, error, "PRAGMA integrity_check(1)");
    const char *text = json_text_or(verdict, "integrity_check", "");
    return verdict &&
           (g_str_equal(text, "ok") ||
            fail(error, FARM_ERROR_CORRUPT, "the database is damaged (%s); restore farm.db from a backup", text));
}

static Transaction *begin(Db *db, bool durable, GError **error)
{
    g_rec_mutex_lock(&db->lock);
    g_assert(!db->transaction);
    g_autoptr(Transaction) transaction = g_new(Transaction, 1);
    *transaction = (Transaction){.db = db, .durable = durable, .topics = text_list_new()};
    db->transaction = transaction;
    if ((durable && !db_script(db, "PRAGMA synchronous = FULL", error)) || !db_run(db, error, "BEGIN IMMEDIATE"))
        return NULL;
    return g_steal_pointer(&transaction);
}

Transaction *db_begin(Db *db, GError **error)
{
    return begin(db, false, error);
}

Transaction *db_begin_durable(Db *db, GError **error)
{
    return begin(db, true, error);
}

bool db_commit(Transaction *transaction, GError **error)
{
    transaction->committed = db_run(transaction->db, error, "COMMIT");
    return transaction->committed;
}

void db_end(Transaction *transaction)
{
    Db *db = transaction->db;
    if (!sqlite3_get_autocommit(db->connection))
        db_script(db, "ROLLBACK", NULL);
    if (transaction->durable)
        db_script(db, "PRAGMA synchronous = NORMAL", NULL);
    db->transaction = NULL;
    g_rec_mutex_unlock(&db->lock);

    if (transaction->committed && db->listener)
        strv_each (topic, transaction->topics->pdata)
            db->listener(topic, db->listener_context);
    g_ptr_array_unref(transaction->topics);
    g_free(transaction);
}

typedef struct {
    DbWrite *run;
    void *context;
    bool done;
    GError *error;
} Write;

static void run_writes(Db *db)
{
    g_autoptr(GPtrArray) writes = g_ptr_array_new();
    g_autoptr(GError) error = NULL;
    g_autoptr(Transaction) transaction = db_begin(db, &error);
    for (Write *write; (write = g_async_queue_try_pop(db->writes));) {
        g_ptr_array_add(writes, write);
        if (!error)
            write->run(db, write->context, &error);
    }
    if (!error)
        db_commit(transaction, &error);
    for (unsigned i = 0; i < writes->len; i++)
        *(Write *)writes->pdata[i] = (Write){.done = true, .error = error ? g_error_copy(error) : NULL};
}

bool db_write_together(Db *db, DbWrite *write, void *context, GError **error)
{
    Write own = {write, context};
    g_async_queue_push(db->writes, &own);
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&db->lock);
    if (!own.done)
        run_writes(db);
    return !own.error || fail_with(error, &own.error);
}

void db_notify(Db *db, const char *topic)
{
    text_list_add_once(db->transaction->topics, topic);
}

void db_listen(Db *db, void (*listener)(const char *topic, void *context), void *context)
{
    db->listener = listener;
    db->listener_context = context;
}
