/* What the daemon's threads share. It is filled in before they start, and only read afterwards. */
#pragma once

#include "common/key.h"
#include "common/store.h"
#include "server/db/db.h"

/* The owner's namespace. Its admins also manage the keys of all others. */
#define DEFAULT_NAMESPACE "default"

typedef struct GitAccess GitAccess;

typedef struct {
    Db *db;
    Store *store;
    KeyPair key; /* signs results */
    char *public_url;
    char *tls_pin; /* for new clients; NULL where they need none */
    GitAccess *git;
} Farm;
