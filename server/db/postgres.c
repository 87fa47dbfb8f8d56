/* Statements go through libpq's pipeline, so that a transaction costs a round trip for each read and one to commit. */
#include "server/db/postgres.h"

#include "common/base/secrets.h"
#include "server/db/engine.h"

#include <poll.h>
#include <string.h>

#define MAX_VALUES 64
#define MAX_UNANSWERED 1000
#define WRITING_LOCK POSTGRES_LOCK(1)

/* From the server's pg_type. */
enum {
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_NUMERIC = 1700
};

/* A daemon that freezes within a transaction must not hold up the others. The server's own timeout runs only between
 * statements, so whoever connects anew after waiting in vain ends a session that has stopped in the middle of one.
 *
 * The queue's tables grow a thousandfold between two runs of ANALYZE, so plans must not rest on their sizes. */
static const char settings[] =
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)"
    " WHERE locktype = 'advisory' AND granted AND (CAST(classid AS INT), CAST(objid AS INT)) = (" WRITING_LOCK ")"
    " AND datname = current_database() AND usename = current_user AND wait_event IN ('ClientRead', 'ClientWrite')"
    " AND state_change < now() - INTERVAL '15 s';"
    "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '20s';"
    "SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;"
    "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_user_timeout = 15000;"
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off";

struct Connection {
    PGconn *handle;
    GHashTable *statements; /* their names, by the address of their SQL */
    unsigned unanswered;
    bool failed; /* then it is not known which statements were prepared, and the connection is given up */
};

static bool fail_postgres(const PGconn *handle, const PGresult *result, GError **error)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    g_autofree char *text = g_strdup(primary ? primary : PQerrorMessage(handle));
    text[strcspn(text, "\n")] = '\0';
    if (g_strcmp0(state, "53100") == 0)
        return fail(error, FARM_ERROR_DISK_FULL, "the disk of the farm's database is full");
    /* A lost connection, a failover, a deadlock, a lack of resources, a wait for a lock, a shutdown. */
    bool passing = !state;
    strv_each (prefix, WORDS("08", "25006", "25P03", "40", "53", "55P03", "57"))
        passing = passing || g_str_has_prefix(state, prefix);
    return fail(error, passing ? FARM_ERROR_UNREACHABLE : FARM_ERROR_SYSTEM, "the farm's database %s: %s",
                passing ? "is not available" : "failed", text);
}

PGconn *postgres_connect(const char *url, const char *setup, GError **error)
{
    /* libpq's own message would quote the URL, with its password. */
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    if (!parsed)
        return fail_null(error, FARM_ERROR_INVALID, "--database takes a URL such as postgresql://USER@HOST:5432/NAME");
    PQconninfoFree(parsed);
    g_autoptr(PGconn) handle =
        PQconnectdbParams(WORDS("connect_timeout", "keepalives_idle", "keepalives_interval", "tcp_user_timeout",
                                "target_session_attrs", "fallback_application_name", "dbname", "client_encoding"),
                          WORDS("10", "5", "2", "15000", "read-write", "accelfarmd", url, "UTF8"), true);
    g_autoptr(PGresult) result = PQstatus(handle) == CONNECTION_OK ? PQexec(handle, setup) : NULL;
    if (PQresultStatus(result) == PGRES_COMMAND_OK)
        return g_steal_pointer(&handle);
    fail_postgres(handle, result, error);
    return NULL;
}

void postgres_add_secrets(const char *url, GPtrArray *secrets)
{
    PQconninfoOption *sources[] = {PQconninfoParse(url, NULL), PQconndefaults()};
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        for (const PQconninfoOption *setting = sources[i]; setting && setting->keyword; setting++)
            if (g_strv_contains(WORDS("passfile", "sslkey"), setting->keyword))
                secrets_add(secrets, setting->val);
        PQconninfoFree(sources[i]);
    }
}

static Connection *connect_to(const char *url, GError **error)
{
    PGconn *handle = postgres_connect(url, settings, error);
    if (!handle)
        return NULL;
    PQenterPipelineMode(handle);
    Connection *connection = g_new(Connection, 1);
    *connection = (Connection){handle, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return connection;
}

static void disconnect(Connection *connection)
{
    PQfinish(connection->handle);
    g_hash_table_unref(connection->statements);
    g_free(connection);
}

/* The only thing that a server says unasked is goodbye. */
static bool is_alive(Connection *connection)
{
    return !connection->failed && poll(&(struct pollfd){PQsocket(connection->handle), POLLIN, 0}, 1, 0) == 0;
}

static bool give_up(Connection *connection, const PGresult *result, GError **error)
{
    fail_postgres(connection->handle, result, error);
    connection->failed = true;
    /* Closing at once releases the transaction's lock. */
    g_clear_pointer(&connection->handle, PQfinish);
    return false;
}

/* Waits for all that was sent, and gives the last result. */
static PGresult *collect(Connection *connection, GError **error)
{
    g_autoptr(PGresult) last = NULL;
    bool fine = PQpipelineSync(connection->handle);
    for (; fine && connection->unanswered > 0; connection->unanswered--) {
        PQclear(last);
        last = PQgetResult(connection->handle);
        fine = (PQresultStatus(last) == PGRES_COMMAND_OK || PQresultStatus(last) == PGRES_TUPLES_OK) &&
               !PQgetResult(connection->handle);
    }
    g_autoptr(PGresult) sync = fine ? PQgetResult(connection->handle) : NULL;
    if (PQresultStatus(sync) == PGRES_PIPELINE_SYNC)
        return g_steal_pointer(&last);
    give_up(connection, fine ? sync : last, error);
    return NULL;
}

static bool await(Connection *connection, GError **error)
{
    g_autoptr(PGresult) result = collect(connection, error);
    return result;
}

static bool enqueue(Connection *connection, const char *sql, const DbValue *values, GError **error)
{
    Oid types[MAX_VALUES];
    const char *data[MAX_VALUES];
    int sizes[MAX_VALUES], binary[MAX_VALUES], count = 0;
    int64_t numbers[MAX_VALUES];
    g_autoptr(GPtrArray) texts = text_list_new();
    for (; values[count].type != DB_END; count++) {
        g_assert(count < MAX_VALUES);
        const DbValue *value = &values[count];
        numbers[count] = GINT64_TO_BE(value->number);
        types[count] = value->type == DB_INT ? OID_INT8 : value->type == DB_BLOB ? OID_BYTEA : OID_TEXT;
        binary[count] = types[count] != OID_TEXT;
        sizes[count] = value->type == DB_INT ? (int)sizeof *numbers : (int)value->number;
        data[count] = value->type == DB_INT ? (const void *)&numbers[count] : value->data;
        if (value->type == DB_JSON && value->data)
            g_ptr_array_add(texts, (char *)(data[count] = json_canonical(value->data)));
        if (value->type == DB_TEXT && value->data && !g_utf8_validate(value->data, -1, NULL))
            return fail(error, FARM_ERROR_INVALID, "the request holds a name that is not UTF-8");
    }
    char *name = g_hash_table_lookup(connection->statements, sql);
    if (!name) {
        name = g_strdup_printf("s%u", g_hash_table_size(connection->statements));
        g_hash_table_insert(connection->statements, (void *)sql, name);
        connection->unanswered++;
        g_autoptr(GString) text = g_string_new(sql);
        g_string_replace(text, DB_CLAIM, " FOR UPDATE SKIP LOCKED", 0);
        if (!PQsendPrepare(connection->handle, name, text->str, count, types))
            return give_up(connection, NULL, error);
    }
    connection->unanswered++;
    return PQsendQueryPrepared(connection->handle, name, count, data, sizes, binary, 0) ||
           give_up(connection, NULL, error);
}

static json_t *read_row(const PGresult *result, int index)
{
    json_t *row = json_object();
    for (int i = 0; i < PQnfields(result); i++) {
        const char *name = PQfname(result, i), *text = PQgetvalue(result, index, i);
        size_t size = (size_t)PQgetlength(result, index, i);
        Oid type = PQftype(result, i);
        if (PQgetisnull(result, index, i))
            continue;
        if (type == OID_INT8 || type == OID_INT4 || type == OID_INT2 || type == OID_NUMERIC || type == OID_BOOL) {
            json_object_set_new_nocheck(row, name, json_integer(*text == 't' ? 1 : g_ascii_strtoll(text, NULL, 10)));
            continue;
        }
        uint8_t *bytes = type == OID_BYTEA ? PQunescapeBytea((const uint8_t *)text, &size) : NULL;
        rows_set_text(row, name, bytes ? (const char *)bytes : text, size);
        PQfreemem(bytes);
    }
    return row;
}

static json_t *execute(Connection *connection, const char *sql, const DbValue *values, GError **error)
{
    g_autoptr(PGresult) result = enqueue(connection, sql, values, error) ? collect(connection, error) : NULL;
    json_t *rows = result ? json_array() : NULL;
    for (int i = 0; i < PQntuples(result); i++)
        json_array_append_new(rows, read_row(result, i));
    return rows;
}

static bool send_statement(Connection *connection, const char *sql, const DbValue *values, GError **error)
{
    return enqueue(connection, sql, values, error) &&
           (connection->unanswered < MAX_UNANSWERED || await(connection, error));
}

static bool script(Connection *connection, const char *sql, GError **error)
{
    if (connection->unanswered > 0 && !await(connection, error))
        return false;
    /* Columns of text compare by their bytes, as in SQLite, whatever the database's locale. */
    g_autoptr(GString) text = g_string_new(sql);
    g_string_replace(text, " TEXT", " TEXT COLLATE \"C\"", 0);
    g_string_replace(text, " WITHOUT ROWID", "", 0);
    g_string_replace(text, " AS TEXT COLLATE \"C\"", " AS TEXT", 0);
    g_autoptr(PGresult) result = PQexitPipelineMode(connection->handle) ? PQexec(connection->handle, text->str) : NULL;
    return ((PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK) &&
            PQenterPipelineMode(connection->handle)) ||
           give_up(connection, result, error);
}

/* How durable a commit is, the server's synchronous_commit decides. */
static bool begin(Connection *connection, int shard, bool durable G_GNUC_UNUSED, GError **error)
{
    return enqueue(connection, "BEGIN", DB_VALUES(), error) &&
           (shard == 0 ? enqueue(connection, "SELECT pg_advisory_xact_lock(" WRITING_LOCK ")", DB_VALUES(), error)
                       : enqueue(connection,
                                 "SELECT pg_advisory_xact_lock_shared(" WRITING_LOCK "),"
                                 " pg_advisory_xact_lock(" POSTGRES_LOCK(100) " + CAST($1 AS INT))",
                                 DB_VALUES(INT(shard)), error));
}

static bool commit(Connection *connection, Words news, bool light, GError **error)
{
    strv_each (text, news)
        if (!enqueue(connection, "SELECT pg_notify('" POSTGRES_CHANNEL "', $1)", DB_VALUES(TEXT(text)), error))
            return false;
    return (!light || enqueue(connection, "SET LOCAL synchronous_commit = off", DB_VALUES(), error)) &&
           enqueue(connection, "COMMIT", DB_VALUES(), error) && await(connection, error);
}

static void end(Connection *connection, bool durable G_GNUC_UNUSED)
{
    if (!connection->failed && PQtransactionStatus(connection->handle) != PQTRANS_IDLE &&
        enqueue(connection, "ROLLBACK", DB_VALUES(), NULL))
        await(connection, NULL);
}

const Engine postgres_engine = {8,      false, connect_to, disconnect, is_alive, execute, send_statement,
                                script, begin, commit,     end};
