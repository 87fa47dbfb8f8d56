/* Login links and browsers' sessions. Each stands for a key, and is kept under the token_id() of its secret. */
#pragma once

#include "server/db/db.h"

/* `kind` is "link" or "cookie". It also drops those that have expired. */
bool sessions_add(Db *db, const char *id, const char *kind, const char *public_key, int64_t expires_at, GError **error);

/* The row in db/keys.h of a cookie that has not expired, or JSON null. */
json_t *sessions_find_key(Db *db, const char *id, GError **error);

/* Removes one that has not expired, and gives its row, or JSON null. Of two callers, only one gets it. */
json_t *sessions_take(Db *db, const char *id, const char *kind, GError **error);
