/* The environments that a namespace's jobs have used, by their digests, and the images that it has pushed, by
 * "sha256:" and theirs. Call these outside a transaction. */
#pragma once

#include "server/db/db.h"

/* Adds one, or marks it as used now. `size` is that of its blobs. */
bool environments_note(Db *db, const char *namespace, const char *id, const json_t *description, int64_t size,
                       GError **error);
bool environments_has(Db *db, const char *namespace, const char *id, bool *known, GError **error);

/* Rows of "id", "description", "size" and "used_at", the latest first. The caller owns them. */
json_t *environments_list(Db *db, const char *namespace, GError **error);

/* Pushed images stay on record. */
bool environments_forget(Db *db, int64_t used_before, GError **error);
