/* Who may call the farm, and the nonces that they have used. Rows are as db.h gives them; 0 is "never" in a time. */
#pragma once

#include "server/db/db.h"

typedef struct {
    const char *public_key; /* or a token_id() */
    const char *namespace;
    const char *name;
    const char *role;
    const char *scope;
    int64_t expires_at;
    const char *kind; /* "key" or "token"; they share their names */
} NewKey;

/* Fails with FARM_ERROR_CONFLICT if the key is known, or the name is in use. */
bool keys_add(Db *db, const NewKey *key, GError **error);
json_t *keys_find(Db *db, const char *public_key, GError **error);
/* A NULL namespace lists all of them. */
json_t *keys_list(Db *db, const char *namespace, const char *kind, GError **error);
/* The key that was revoked, or JSON null. A NULL kind stands for both. */
json_t *keys_revoke(Db *db, const char *namespace, const char *kind, const char *name, GError **error);
bool keys_prolong(Db *db, const char *public_key, int64_t expires_at, GError **error);
/* Drops the keys of a scope that ran out before that time. */
bool keys_forget(Db *db, const char *scope, int64_t expired_before, GError **error);

/* `created` is in seconds. Sets `*is_new` to whether the nonce was new. */
bool keys_use_nonce(Db *db, const char *public_key, const char *nonce, int64_t created, bool *is_new, GError **error);
bool keys_forget_nonces(Db *db, int64_t created_before, GError **error);
