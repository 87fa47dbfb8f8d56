/* The nonces that signed requests have used. Any thread may call any function except nonces_free().
 *
 * They are kept in the database, so that a restart forgets none. While its disk is full they are kept in memory, so
 * that reads go on.
 */
#pragma once

#include "server/db/db.h"

typedef struct Nonces Nonces;

/* Borrows `db`. The caller owns the result. */
Nonces *nonces_new(Db *db);
void nonces_free(Nonces *nonces);

/* `created` is in seconds. Sets `*is_new` to whether the nonce was new. */
bool nonces_use(Nonces *nonces, const char *public_key, const char *nonce, int64_t created, bool *is_new,
                GError **error);
bool nonces_forget(Nonces *nonces, int64_t created_before, GError **error);
