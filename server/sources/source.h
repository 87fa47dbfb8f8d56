/* Git sources as jobs use them. These block, within the visit's deadline. The caller owns what is returned. */
#pragma once

#include "server/sources/access.h"

/* `wanted` has "git", and perhaps "ref" and "commit". Gives those three, with "tree" and "submodules" as in import.h.
 * `submodules` is the manifest's, or NULL. Where the ref no longer names a wanted commit, fails with
 * FARM_ERROR_INCOMPLETE. */
json_t *source_resolve(const Visit *visit, const json_t *wanted, const json_t *submodules, GError **error);

/* Stores a blob as in history.h. `source` has the "git" and "commit" of a resolved source. */
bool source_store_history(const Visit *visit, const json_t *source, Digest *digest, GError **error);
