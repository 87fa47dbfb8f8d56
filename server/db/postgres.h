/* What the PostgreSQL engine shares with the rest of the daemon. */
#pragma once

#include "common/base/error.h"

#include <libpq-fe.h>

/* An advisory lock covers a whole database. With the schema in its name, one database can hold several farms. */
#define POSTGRES_LOCK(number) "hashtext('accelfarm ' || current_schema()), " #number
#define POSTGRES_CLAIM "SELECT pg_try_advisory_lock(" POSTGRES_LOCK(2) ")"
/* A standby that takes over has the same. A restored table is a new object. */
#define POSTGRES_IDENTITY                                                                                              \
    "SELECT (SELECT system_identifier FROM pg_control_system()) || ' ' || (SELECT oid FROM pg_database"                \
    " WHERE datname = current_database()) || ' ' || CAST(CAST('keys' AS regclass) AS oid)"
#define POSTGRES_CHANNEL "accelfarm"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGconn, PQfinish)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

/* Connects, and runs `setup`. The caller owns the result. */
PGconn *postgres_connect(const char *url, const char *setup, GError **error);

/* Adds the files that hold the secrets for `url` to a list of common/base/secrets.h. */
void postgres_add_secrets(const char *url, GPtrArray *secrets);
