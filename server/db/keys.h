/* Who may call the farm: keys and tokens, the nonces that they have used, and the logins that stand for them.
 * The caller owns what is returned. Where no key is found, its `public_key` is NULL. In a time, 0 is "never". */
#pragma once

#include "server/db/db.h"

/* The owner's namespace. Its admins also manage the keys of all others. */
#define DEFAULT_NAMESPACE "default"

typedef struct {
    const char *public_key; /* or a token_id() */
    const char *namespace;
    const char *name;
    const char *role;
    const char *scope;
    int64_t expires_at;
    const char *kind; /* "key" or "token"; they share their names */
    int64_t created_at, revoked_at;
} Key;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Key, shape_unref)

/* Fails with FARM_ERROR_CONFLICT if the key is known, or the name is in use. */
bool keys_add(Db *db, const Key *key, GError **error);
Key *keys_find(Db *db, const char *public_key, GError **error);
/* A NULL namespace lists all of them. */
GPtrArray *keys_list(Db *db, const char *namespace, const char *kind, GError **error);
/* The key that was revoked. A NULL kind stands for both. */
Key *keys_revoke(Db *db, const char *namespace, const char *kind, const char *name, GError **error);
bool keys_prolong(Db *db, const char *public_key, int64_t expires_at, GError **error);
/* Drops the keys of a scope that ran out before that time. */
bool keys_forget(Db *db, const char *scope, int64_t expired_before, GError **error);

/* `created` is in seconds. Sets `*is_new` to whether the nonce was new. */
bool keys_use_nonce(Db *db, const char *public_key, const char *nonce, int64_t created, bool *is_new, GError **error);
/* That is one step, which takes no lock, and which only PostgreSQL has. These are its two halves. */
bool keys_find_nonce(Db *db, const char *public_key, const char *nonce, bool *is_new, GError **error);
bool keys_add_nonce(Db *db, const char *public_key, const char *nonce, int64_t created, GError **error);
/* Sets `*created` to the latest of all, or 0. */
bool keys_latest_nonce(Db *db, int64_t *created, GError **error);
bool keys_forget_nonces(Db *db, int64_t created_before, GError **error);

/* Login links and browsers' sessions, kept under the token_id() of their secrets. `kind` is "link" or "cookie". Adding
 * one also drops those that have expired. */
bool sessions_add(Db *db, const char *id, const char *kind, const char *public_key, int64_t expires_at, GError **error);
/* The key of a cookie that has not expired. */
Key *sessions_find_key(Db *db, const char *id, GError **error);
/* Removes one that has not expired, and gives its key's `public_key` alone. Of two callers, only one gets it. */
Key *sessions_take(Db *db, const char *id, const char *kind, GError **error);
