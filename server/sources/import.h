/* Turns a commit into the tree that a clean, recursive checkout of it would be, and grants it to the namespace. */
#pragma once

#include "server/sources/mirror.h"

/* Gives "tree", and "submodules": the "git", "commit" and "path" of each, at any depth. `wanted` is the manifest's
 * `submodules`, or NULL; the others stay empty. The caller owns the result. */
json_t *import_commit(Mirror *mirror, const char *commit, const json_t *wanted, GError **error);
