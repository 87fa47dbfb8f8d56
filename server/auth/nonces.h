/* The nonces that signed requests have used. Any thread may call any function except nonces_free().
 *
 * They are kept in the database, so that a restart forgets none and all daemons agree. SQLite has one daemon and one
 * writer, so there they first gather in memory and in a file beside it. While the disk is full they stay in memory, so
 * that reads go on.
 */
#pragma once

#include "server/db/db.h"

typedef struct Nonces Nonces;

/* Borrows `db`. The file lies in the folder `state`. The caller owns the result. */
Nonces *nonces_new(Db *db, const char *state);
void nonces_free(Nonces *nonces);

/* `created` is in seconds. Sets `*is_new` to whether the nonce was new. */
bool nonces_use(Nonces *nonces, const char *public_key, const char *nonce, int64_t created, bool *is_new,
                GError **error);
bool nonces_forget(Nonces *nonces, int64_t created_before, GError **error);
