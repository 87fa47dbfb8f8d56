/* The farm's database. All SQL lives in this folder, in the dialect that SQLite and PostgreSQL share.
 *
 * Any thread may call any function except db_free(). A transaction belongs to the thread that began it, and covers
 * every statement that the thread runs until it ends. Times are microseconds since 1970.
 */
#pragma once

#include "common/content/digest.h"
#include "server/db/rows.h"
#include "server/db/topic_feed.h"

typedef struct Db Db;

/* `place` is a postgresql:// URL, or else SQLite's file, which is created if it is missing. Migrates the database. The
 * caller owns the result. While a server is away, calls fail with FARM_ERROR_UNREACHABLE. */
Db *db_open(const char *place, GError **error);
/* The same in two steps, of which the first touches nothing. */
Db *db_attach(const char *place);
bool db_prepare(Db *db, GError **error);
void db_free(Db *db);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Db, db_free)

/* Whether it is SQLite, which only one daemon uses. */
bool db_is_embedded(const Db *db);
bool db_is_url(const char *place);

/* Each runs one statement, a string literal whose $1, $2... stand for the values.
 *
 * db_rows() gives an array with an object per row, and db_row() the first row or JSON null; both give NULL on failure.
 * Within a transaction, db_run() need not wait for the server: its failure may show at the next call instead. */
#define db_rows(db, error, sql, ...) db_execute(db, sql, DB_VALUES(__VA_ARGS__), error)
#define db_row(db, error, sql, ...) rows_take_first(db_rows(db, error, sql, __VA_ARGS__))
#define db_run(db, error, sql, ...) db_send(db, sql, DB_VALUES(__VA_ARGS__), error)
/* The same as structs of a Shape, which the caller owns. Where db_one() finds no row, all fields are zero. */
#define db_list(db, error, shape, sql, ...) rows_decode(shape, db_rows(db, error, sql, __VA_ARGS__), error)
#define db_one(db, error, shape, sql, ...) rows_decode_first(shape, db_rows(db, error, sql, __VA_ARGS__), error)
/* A SELECT for the I/O threads. It gives NULL where it would have to wait for a lock or for the network. */
#define db_peek(db, sql, ...) db_execute_at_once(db, sql, DB_VALUES(__VA_ARGS__))

json_t *db_execute(Db *db, const char *sql, const DbValue *values, GError **error);
json_t *db_execute_at_once(Db *db, const char *sql, const DbValue *values);
bool db_send(Db *db, const char *sql, const DbValue *values, GError **error);

/* Looks up many digests with few statements, and gives an object of the rows by their "digest". In `sql`, DB_EACH
 * stands for a list of some of them, and `more` are $33 and on. */
#define DB_EACH                                                                                                        \
    "($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, " \
    "$25, $26, $27, $28, $29, $30, $31, $32)"
json_t *db_find_each(Db *db, const char *sql, Words digests, size_t count, const DbValue *more, GError **error);

/* Runs several statements that take no values. */
bool db_script(Db *db, const char *sql, GError **error);
bool db_migrate(Db *db, GError **error);
/* Reads all of an embedded database, and fails if it is damaged. */
bool db_check(Db *db, GError **error);
/* The caller owns these two. The first is the same in all copies of a farm, and "" where no farm has ever run. The
 * second tells an open database from copies that were restored elsewhere. */
char *db_farm_id(Db *db, GError **error);
char *db_identity(Db *db, GError **error);
/* Sets `*alone` to whether no other daemon has made the same claim. */
bool db_claim(Db *db, bool *alone, GError **error);

/* While one of these runs, no other transaction does, among all daemons. Ending it without a commit rolls it back. They
 * do not nest. A commit survives the death of the process; that of a durable transaction also survives a loss of power.
 */
typedef struct Transaction Transaction;
Transaction *db_begin(Db *db, GError **error);
Transaction *db_begin_durable(Db *db, GError **error);
bool db_commit(Transaction *transaction, GError **error);
void db_end(Transaction *transaction);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Transaction, db_end)

/* The rows that a write is confined to. On PostgreSQL, writes of different domains run side by side, also in different
 * daemons, and each statement sees what the others have committed by then.
 *
 * A domain of the queue is a worker with the actions that it holds, or a toolchain with the actions added for it.
 * One of the store is a namespace's blobs and cache entries. ANY_DOMAIN runs alone. */
typedef struct {
    enum {
        DOMAIN_QUEUE,
        DOMAIN_STORE
    } part;
    const char *name;
} Domain;
#define QUEUE_OF(name) ((Domain){DOMAIN_QUEUE, name})
#define STORE_OF(namespace) ((Domain){DOMAIN_STORE, namespace})
#define ANY_DOMAIN ((Domain){0})

/* Within a transaction: a number that no other running one has. */
int db_shard(Db *db);

/* Runs `write` in a transaction, on any thread, together with those that other threads ask for meanwhile. They share
 * the cost of one commit, and fail together. Call it outside a transaction. */
typedef bool DbWrite(Db *db, void *context, GError **error);
bool db_write_together(Db *db, Domain domain, DbWrite *write, void *context, GError **error);
/* The same for what a crash of the database's server may undo, unless a later commit has followed it. */
bool db_write_lightly(Db *db, Domain domain, DbWrite *write, void *context, GError **error);

/* Within a transaction: tells every daemon's listener of `topic` once it has committed. A listener gets NULL where it
 * may have missed some. Set it before other threads use the database, and clear it after they have ended. */
#define TOPIC_WITHDRAWN "withdrawn" /* a key, a token or cache entries */
#define TOPIC_OFFERS "offers"       /* what some worker offers */
#define TOPIC_FOR_ONE "one:"        /* starts a topic that wakes one waiting request at a time */
void db_notify(Db *db, const char *topic);
void db_listen(Db *db, DbListener *listener, void *context);
/* Once a second, from one thread. Where another process has written to an embedded database, the listener hears that
 * anything may have changed. */
bool db_notice_others(Db *db, GError **error);
