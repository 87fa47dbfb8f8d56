/* The farm's own keys. They lie in its database, so that all its daemons have the same. */
#pragma once

#include "server/auth/tls.h"
#include "server/db/db.h"
#include "server/store/places.h"

#include "common/attest/key.h"

/* How a daemon is known to its callers. */
typedef struct {
    KeyPair key; /* signs results */
    char *public_url;
    const char *tls_pin; /* for new clients; NULL where they need none */
} Identity;

/* Each makes what it gives the first time. The caller owns the certificate. */
bool identity_signing_key(Db *db, KeyPair *key, GError **error);
Tls *identity_certificate(Db *db, GError **error);

/* These keep the key of their config file while the farm accepts it. A lost or revoked one is replaced, so that the
 * owner cannot be locked out. Daemons that share a database share the owner's key, and each has its own worker's. */
bool identity_owner_key(Db *db, const Places *places, KeyPair *key, GError **error);
bool identity_worker_key(Db *db, const Places *places, KeyPair *key, GError **error);
