/* Git sources as jobs use them. These block, within the visit's deadline. The caller owns what is returned. */
#pragma once

#include "server/sources/access.h"

/* `wanted` has "git", and perhaps "ref" and "commit". Gives those three, with "tree" and "submodules" as in import.h.
 * Where the ref no longer names a wanted commit, fails with FARM_ERROR_INCOMPLETE. */
json_t *source_resolve(const Visit *visit, const json_t *wanted, GError **error);

/* Stores a blob as in history.h. `source` has the "git" and "commit" of a resolved source. */
bool source_store_history(const Visit *visit, const json_t *source, Digest *digest, GError **error);

/* Makes the manifest's `deps` inputs of a job. It reads "settings" of a worker's request, and adds "deps": the "git",
 * "commit" and "history" of each dependency and of its submodules, with "ref" and "path" where the manifest has them.
 * Those with a path become part of "tree". */
bool source_add_deps(const Visit *visit, json_t *request, GError **error);
