#include "server/db/db.h"

#include "common/base/fs.h"
#include "server/db/engine.h"
#include "server/db/postgres.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#define EACH_COUNT 32 /* of DB_EACH */
/* All daemons must agree on these, and on the hash that spreads domains over them. */
#define QUEUE_SHARDS 8
#define STORE_SHARDS 4
#define WRITERS (1 + QUEUE_SHARDS + STORE_SHARDS)
/* A transaction takes no more writes after this long, since one that must run alone waits for it. */
#define GATHERING_TIME (50 * G_TIME_SPAN_MILLISECOND)

typedef struct {
    GRecMutex lock;
    Connection *connection; /* made when it is needed */
} Link;

/* Queueing on a mutex for a writer's connection is far quicker than waiting for a lock of the database. */
typedef struct {
    Link link;
    _Atomic(GThread *) owner; /* of the transaction */
    Transaction *transaction;
    GMutex gathering;
    GQueue writes;   /* of Write, that wait for a transaction */
    bool has_leader; /* a thread runs writes, and then hands on to the first that waits */
} Writer;

struct Transaction {
    Db *db;
    Writer *writer;
    bool durable;
    bool committed;
    json_t *topics; /* as keys */
};

struct Db {
    const Engine *engine;
    char *place;
    char *name;              /* tells this process's news from other daemons' */
    Writer writers[WRITERS]; /* the first is for any domain, and the only one that SQLite has */
    Link *readers;
    atomic_uint turn;
    DbListener *listener;
    void *listener_context;
    TopicFeed *feed;
    int64_t data_version;
};

bool db_is_embedded(const Db *db)
{
    return db->engine->embedded;
}

bool db_is_url(const char *place)
{
    return g_str_has_prefix(place, "postgresql://") || g_str_has_prefix(place, "postgres://");
}

Db *db_attach(const char *place)
{
    Db *db = g_new(Db, 1);
    const Engine *engine = db_is_url(place) ? &postgres_engine : &sqlite_engine;
    *db = (Db){engine, g_strdup(place), text_random_hex(8), .readers = g_new0(Link, engine->readers)};
    for (Writer *writer = db->writers; writer < db->writers + WRITERS; writer++) {
        g_mutex_init(&writer->gathering);
        g_rec_mutex_init(&writer->link.lock);
    }
    for (unsigned i = 0; i < engine->readers; i++)
        g_rec_mutex_init(&db->readers[i].lock);
    return db;
}

static void *name_place(const Db *db, GError **error)
{
    if (db->engine->embedded)
        g_prefix_error(error, "%s: ", db->place);
    return NULL;
}

bool db_prepare(Db *db, GError **error)
{
    return db_migrate(db, error) || name_place(db, error);
}

Db *db_open(const char *place, GError **error)
{
    g_autoptr(Db) db = db_attach(place);
    return db_prepare(db, error) ? g_steal_pointer(&db) : NULL;
}

static void link_clear(const Db *db, Link *link)
{
    g_clear_pointer(&link->connection, db->engine->disconnect);
    g_rec_mutex_clear(&link->lock);
}

void db_free(Db *db)
{
    for (unsigned i = 0; i < db->engine->readers; i++)
        link_clear(db, &db->readers[i]);
    for (Writer *writer = db->writers; writer < db->writers + WRITERS; writer++) {
        link_clear(db, &writer->link);
        g_mutex_clear(&writer->gathering);
    }
    g_free(db->readers);
    g_free(db->name);
    g_free(db->place);
    g_free(db);
}

/* The one on which this thread has a transaction, or NULL. */
static Writer *own_writer(Db *db)
{
    for (Writer *writer = db->writers; writer < db->writers + WRITERS; writer++)
        if (writer->owner == g_thread_self())
            return writer;
    return NULL;
}

static Link *take_idle_reader(Db *db)
{
    for (unsigned i = 0; i < db->engine->readers; i++)
        if (g_rec_mutex_trylock(&db->readers[i].lock))
            return &db->readers[i];
    return NULL;
}

static Link *take_link(Db *db)
{
    Writer *writer = db->engine->embedded ? db->writers : own_writer(db);
    Link *link = writer ? NULL : take_idle_reader(db);
    if (!link) {
        link = writer ? &writer->link : &db->readers[db->turn++ % db->engine->readers];
        g_rec_mutex_lock(&link->lock);
    }
    return link;
}

static void release_link(Link *link)
{
    g_rec_mutex_unlock(&link->lock);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Link, release_link)

static bool connect_link(Db *db, Link *link, GError **error)
{
    if (link->connection && !own_writer(db) && db->engine->is_alive && !db->engine->is_alive(link->connection))
        g_clear_pointer(&link->connection, db->engine->disconnect);
    if (!link->connection)
        link->connection = db->engine->connect(db->place, error);
    return link->connection;
}

json_t *db_execute(Db *db, const char *sql, const DbValue *values, GError **error)
{
    g_autoptr(Link) link = take_link(db);
    return connect_link(db, link, error) ? db->engine->execute(link->connection, sql, values, error) : NULL;
}

json_t *db_execute_at_once(Db *db, const char *sql, const DbValue *values)
{
    g_autoptr(Link) link = db->engine->embedded ? take_idle_reader(db) : NULL;
    return link && connect_link(db, link, NULL) ? db->engine->execute(link->connection, sql, values, NULL) : NULL;
}

bool db_send(Db *db, const char *sql, const DbValue *values, GError **error)
{
    const Writer *writer = own_writer(db);
    return writer && !writer->transaction->committed ? db->engine->send(writer->link.connection, sql, values, error)
                                                     : rows_discard(db_execute(db, sql, values, error));
}

json_t *db_find_each(Db *db, const char *sql, Words digests, size_t count, const DbValue *more, GError **error)
{
    DbValue values[2 * EACH_COUNT] = {0};
    for (size_t i = 0; more[i].type != DB_END; i++)
        values[EACH_COUNT + i] = more[i];
    g_autoptr(json_t) found = json_object();
    for (size_t at = 0; at < count; at += EACH_COUNT) {
        for (size_t i = 0; i < EACH_COUNT; i++)
            values[i] = TEXT(digests[MIN(at + i, count - 1)]);
        g_autoptr(json_t) rows = db_execute(db, sql, values, error);
        if (!rows)
            return NULL;
        json_each (row, rows)
            json_object_set(found, json_text(row, "digest"), row);
    }
    return g_steal_pointer(&found);
}

bool db_script(Db *db, const char *sql, GError **error)
{
    g_autoptr(Link) link = take_link(db);
    return connect_link(db, link, error) && db->engine->script(link->connection, sql, error);
}

bool db_check(Db *db, GError **error)
{
    if (!db->engine->embedded)
        return true;
    g_autoptr(json_t) verdict = db_row(db, error, "PRAGMA integrity_check(1)");
    const char *text = json_text_or(verdict, "integrity_check", "");
    return verdict &&
           (g_str_equal(text, "ok") ||
            fail(error, FARM_ERROR_CORRUPT, "the database is damaged (%s); restore farm.db from a backup", text));
}

static bool has_file(const Db *db, struct stat *status)
{
    return stat(db->place, status) == 0 && status->st_size > 0;
}

char *db_farm_id(Db *db, GError **error)
{
    /* Connecting would create the file, and would discard the log beside an empty one. */
    if (db->engine->embedded && !has_file(db, &(struct stat){0}))
        return g_strdup("");
    g_autoptr(json_t) table = db->engine->embedded
                                  ? db_row(db, error, "SELECT 1 AS found FROM sqlite_master WHERE name = 'keys'")
                                  : db_row(db, error, "SELECT 1 AS found WHERE to_regclass('keys') IS NOT NULL");
    g_autoptr(json_t) first =
        json_is_object(table) ? db_row(db, error, "SELECT public_key FROM keys ORDER BY created_at, public_key LIMIT 1")
                              : json_incref(table);
    return first ? g_strdup(json_text_or(first, "public_key", "")) : name_place(db, error);
}

char *db_identity(Db *db, GError **error)
{
    if (!db->engine->embedded) {
        g_autoptr(json_t) row = db_row(db, error, POSTGRES_IDENTITY " AS identity");
        return g_strdup(json_text(row, "identity"));
    }
    struct stat status;
    g_autofree char *real = fs_real_path(db->place);
    g_autofree char *log = g_strconcat(real, "-wal", NULL);
    if (real && has_file(db, &status) && access(log, F_OK) == 0)
        return g_strdup_printf("%ju", (uintmax_t)status.st_ino);
    return fail_null(error, FARM_ERROR_SYSTEM,
                     "'%s' or its log is gone or empty; stop accelfarmd, and restore it from a backup", db->place);
}

bool db_claim(Db *db, bool *alone, GError **error)
{
    g_autoptr(json_t) claim =
        db->engine->embedded ? json_pack("{si}", "alone", 1) : db_row(db, error, POSTGRES_CLAIM " AS alone");
    *alone = json_int(claim, "alone");
    return claim;
}

static Transaction *begin(Db *db, Writer *writer, bool durable, GError **error)
{
    g_assert(!own_writer(db));
    g_rec_mutex_lock(&writer->link.lock);
    if (!connect_link(db, &writer->link, error)) {
        release_link(&writer->link);
        return NULL;
    }
    g_autoptr(Transaction) transaction = g_new(Transaction, 1);
    *transaction = (Transaction){db, writer, durable, .topics = json_object()};
    writer->transaction = transaction;
    writer->owner = g_thread_self();
    return db->engine->begin(writer->link.connection, (int)(writer - db->writers), durable, error)
               ? g_steal_pointer(&transaction)
               : NULL;
}

Transaction *db_begin(Db *db, GError **error)
{
    return begin(db, db->writers, false, error);
}

Transaction *db_begin_durable(Db *db, GError **error)
{
    return begin(db, db->writers, true, error);
}

static bool commit(Transaction *transaction, bool light, GError **error)
{
    Db *db = transaction->db;
    g_autoptr(GPtrArray) news = db->engine->embedded ? text_list_new() : topic_feed_pack(db->name, transaction->topics);
    transaction->committed =
        db->engine->commit(transaction->writer->link.connection, text_list_words(news), light, error);
    return transaction->committed;
}

bool db_commit(Transaction *transaction, GError **error)
{
    return commit(transaction, false, error);
}

void db_end(Transaction *transaction)
{
    Db *db = transaction->db;
    Writer *writer = transaction->writer;
    db->engine->end(writer->link.connection, transaction->durable);
    writer->transaction = NULL;
    writer->owner = NULL;
    release_link(&writer->link);

    if (transaction->committed && db->listener)
        json_each_member (topic, transaction->topics)
            db->listener(topic, db->listener_context);
    json_decref(transaction->topics);
    g_free(transaction);
}

typedef struct {
    DbWrite *run;
    void *context;
    bool light;
    sem_t turn; /* posted when the write is done, or when its thread is to run those that have gathered */
    bool done;
    GError *error;
} Write;

static Write *take_write(Writer *writer)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->gathering);
    return g_queue_pop_head(&writer->writes);
}

/* Where one fails, all that have gathered do. */
static GList *run_writes(Db *db, Writer *writer, GError **error)
{
    g_autoptr(Transaction) transaction = begin(db, writer, false, error);
    int64_t until = g_get_monotonic_time() + GATHERING_TIME;
    GList *writes = NULL;
    bool fine = transaction, light = true;
    for (Write *write; (!writes || !fine || g_get_monotonic_time() < until) && (write = take_write(writer));) {
        writes = g_list_prepend(writes, write);
        fine = fine && write->run(db, write->context, error);
        light = light && write->light;
    }
    if (fine)
        commit(transaction, light, error);
    return g_list_reverse(writes);
}

static void lead(Db *db, Writer *writer)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GList) writes = run_writes(db, writer, &error);
    g_mutex_lock(&writer->gathering);
    Write *next = g_queue_peek_head(&writer->writes);
    writer->has_leader = next;
    g_mutex_unlock(&writer->gathering);
    if (next)
        sem_post(&next->turn);
    for (const GList *link = writes; link; link = link->next) {
        Write *write = link->data;
        write->error = error ? g_error_copy(error) : NULL;
        write->done = true;
        sem_post(&write->turn);
    }
}

static bool write_together(Db *db, Domain domain, Write *own, GError **error)
{
    Writer *writer = db->writers;
    if (domain.name && !db->engine->embedded)
        writer += 1 + (domain.part == DOMAIN_QUEUE ? g_str_hash(domain.name) % QUEUE_SHARDS
                                                   : QUEUE_SHARDS + g_str_hash(domain.name) % STORE_SHARDS);
    g_mutex_lock(&writer->gathering);
    sem_init(&own->turn, 0, !writer->has_leader);
    writer->has_leader = true;
    g_queue_push_tail(&writer->writes, own);
    g_mutex_unlock(&writer->gathering);
    TEMP_FAILURE_RETRY(sem_wait(&own->turn));
    if (!own->done)
        lead(db, writer);
    sem_destroy(&own->turn);
    return !own->error || fail_with(error, &own->error);
}

bool db_write_together(Db *db, Domain domain, DbWrite *write, void *context, GError **error)
{
    return write_together(db, domain, &(Write){write, context}, error);
}

bool db_write_lightly(Db *db, Domain domain, DbWrite *write, void *context, GError **error)
{
    return write_together(db, domain, &(Write){write, context, .light = true}, error);
}

int db_shard(Db *db)
{
    return (int)(own_writer(db) - db->writers);
}

void db_notify(Db *db, const char *topic)
{
    json_object_set_new_nocheck(own_writer(db)->transaction->topics, topic, json_true());
}

void db_listen(Db *db, DbListener *listener, void *context)
{
    g_clear_pointer(&db->feed, topic_feed_stop);
    db->listener = listener;
    db->listener_context = context;
    if (listener && !db->engine->embedded)
        db->feed = topic_feed_start(db->place, db->name, listener, context);
}

bool db_notice_others(Db *db, GError **error)
{
    if (!db->engine->embedded)
        return true;
    /* This asks on the one connection that writes, whose own commits do not count. */
    g_autoptr(json_t) row = db_row(db, error, "PRAGMA data_version");
    if (json_int(row, "data_version") != db->data_version && db->listener)
        db->listener(NULL, db->listener_context);
    db->data_version = json_int(row, "data_version");
    return row;
}
