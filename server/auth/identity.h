/* The farm's own keys. They lie in its database, so that all its daemons have the same. */
#pragma once

#include "server/auth/tls.h"
#include "server/db/db.h"
#include "server/options.h"

#include "common/attest/key.h"

/* Each makes what it gives the first time. The caller owns the certificate. */
bool identity_signing_key(Db *db, KeyPair *key, GError **error);
Tls *identity_certificate(Db *db, GError **error);

/* These keep the key of the config in `path` while the farm accepts it. A lost or revoked one is replaced, so that the
 * owner cannot be locked out. Daemons that share a database share the owner's key, and each has its own worker's. */
bool identity_owner_key(Db *db, const Options *options, const char *path, KeyPair *key, GError **error);
bool identity_worker_key(Db *db, const Options *options, const char *path, KeyPair *key, GError **error);

/* `accelfarmd rotate`: drops one of the first two, so that the next start makes it anew. */
bool identity_rotate(const Options *options, GError **error);
