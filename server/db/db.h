/* The farm's database. All SQL lives in this folder, in the dialect that SQLite and PostgreSQL share.
 *
 * Any thread may call any function except db_free(). A transaction belongs to the thread that began it, and covers
 * every statement that the thread runs until it ends. Times are microseconds since 1970.
 */
#pragma once

#include "common/json.h"

typedef struct Db Db;

/* Creates the file if it is missing, and migrates it. The caller owns the result. */
Db *db_open(const char *path, GError **error);
void db_free(Db *db);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Db, db_free)

typedef struct {
    enum {
        DB_END,
        DB_INT,
        DB_TEXT,
        DB_BLOB,
        DB_JSON
    } type;
    const void *data; /* NULL text or JSON is SQL's NULL */
    int64_t number;
} DbValue;

#define INT(value) ((DbValue){DB_INT, NULL, (int64_t)(value)})
#define TEXT(value) ((DbValue){DB_TEXT, (const char *){value}, 0})
#define BLOB(value, size) ((DbValue){DB_BLOB, value, (int64_t)(size)})
#define JSON(value) ((DbValue){DB_JSON, (const json_t *){value}, 0})
#define DB_VALUES(...) ((const DbValue[]){__VA_ARGS__ __VA_OPT__(, ){DB_END, NULL, 0}})

/* Each runs one statement, a string literal whose $1, $2... stand for the values.
 *
 * db_rows() gives an array with an object per row, and db_row() the first row or JSON null; both give NULL on failure.
 * A column that is NULL is left out, and one named X_json is parsed and given as X. */
#define db_rows(db, error, sql, ...) db_execute(db, sql, DB_VALUES(__VA_ARGS__), error)
#define db_row(db, error, sql, ...) db_take_first(db_rows(db, error, sql, __VA_ARGS__))
#define db_run(db, error, sql, ...) db_discard(db_rows(db, error, sql, __VA_ARGS__))

json_t *db_execute(Db *db, const char *sql, const DbValue *values, GError **error);
json_t *db_take_first(json_t *rows);
bool db_discard(json_t *rows);

/* Runs several statements that take no values. */
bool db_script(Db *db, const char *sql, GError **error);
bool db_migrate(Db *db, GError **error);
/* Reads the whole database, and fails if it is damaged. */
bool db_check(Db *db, GError **error);

/* Ending a transaction without a commit rolls it back. They do not nest. A commit survives the death of the process;
 * that of a durable transaction also survives a loss of power. */
typedef struct Transaction Transaction;
Transaction *db_begin(Db *db, GError **error);
Transaction *db_begin_durable(Db *db, GError **error);
bool db_commit(Transaction *transaction, GError **error);
void db_end(Transaction *transaction);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Transaction, db_end)

/* Runs `write` in a transaction, on any thread, together with those that other threads ask for meanwhile. They share
 * the cost of one commit, and fail together. Call it outside a transaction. */
typedef bool DbWrite(Db *db, void *context, GError **error);
bool db_write_together(Db *db, DbWrite *write, void *context, GError **error);

/* Within a transaction: tells the listener of `topic` once it has committed. Set the listener before any thread runs.
 */
#define TOPIC_WITHDRAWN "withdrawn" /* a key, a token or cache entries */
void db_notify(Db *db, const char *topic);
void db_listen(Db *db, void (*listener)(const char *topic, void *context), void *context);
