/* Turns a commit into the tree that a clean, recursive checkout of it would be, and grants it to the namespace. */
#pragma once

#include "server/sources/mirror.h"

/* Gives "tree", and "submodules": the "git", "commit" and "path" of each, at any depth. The caller owns the result. */
json_t *import_commit(Mirror *mirror, const char *commit, GError **error);
