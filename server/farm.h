/* What the daemon's threads share. It is filled in before they start, and only read afterwards. */
#pragma once

#include "common/attest/key.h"
#include "common/content/digest_memo.h"
#include "common/content/store.h"
#include "server/db/db.h"

/* The owner's namespace. Its admins also manage the keys of all others. */
#define DEFAULT_NAMESPACE "default"

typedef struct Activity Activity;
typedef struct MemoryBudget MemoryBudget;
typedef struct Bucket Bucket;
typedef struct Copies Copies;
typedef struct AnonymousConnections AnonymousConnections;
typedef struct Evictor Evictor;
typedef struct GitAccess GitAccess;
typedef struct Health Health;
typedef struct Nonces Nonces;
typedef struct Rates Rates;
typedef struct LookupCache LookupCache;
typedef struct Slurm Slurm;

typedef struct {
    Db *db;
    Store *store;
    DigestMemo *memo; /* of the store's files */
    Bucket *bucket;   /* where it is set, the store holds only copies */
    Copies *copies;
    Evictor *evictor;
    Health *health;
    Nonces *nonces;
    LookupCache *lookups;
    Activity *activity;
    MemoryBudget *budget;
    AnonymousConnections *anonymous;
    Rates *rates;
    KeyPair key; /* signs results */
    char *public_url;
    char *tls_pin; /* for new clients; NULL where they need none */
    GitAccess *git;
    _Atomic bool is_changing; /* its local worker is starting or stopping; this alone is written later */
} Farm;
