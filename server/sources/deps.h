/* The manifest's `deps`, made into inputs of a job. */
#pragma once

#include "server/sources/access.h"

/* Reads "settings" of a worker's request, and adds "deps": the "git", "commit" and "history" of each dependency and of
 * its submodules, with "ref" and "path" where the manifest has them. Those with a path become part of "tree". */
bool deps_add(const Visit *visit, json_t *request, GError **error);
