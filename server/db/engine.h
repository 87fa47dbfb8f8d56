/* What db.c needs of SQLite and of PostgreSQL. A connection belongs to one thread at a time. */
#pragma once

#include "server/db/rows.h"

typedef struct Connection Connection;

typedef struct {
    unsigned readers; /* connections beside the one for transactions */
    bool embedded;    /* it has one writer, and its reads wait for nothing */

    Connection *(*connect)(const char *place, GError **error);
    void (*disconnect)(Connection *connection);
    /* Between transactions: whether it is still worth using. NULL where it always is. */
    bool (*is_alive)(Connection *connection);

    json_t *(*execute)(Connection *connection, const char *sql, const DbValue *values, GError **error);
    /* Within a transaction. */
    bool (*send)(Connection *connection, const char *sql, const DbValue *values, GError **error);
    bool (*script)(Connection *connection, const char *sql, GError **error);

    /* It excludes transactions of the same `shard`, and 0 excludes all. */
    bool (*begin)(Connection *connection, int shard, bool durable, GError **error);
    /* `news` is a list of texts for other daemons' feeds. `light` is as for db_write_lightly(). */
    bool (*commit)(Connection *connection, Words news, bool light, GError **error);
    void (*end)(Connection *connection, bool durable);
} Engine;

extern const Engine sqlite_engine, postgres_engine;
