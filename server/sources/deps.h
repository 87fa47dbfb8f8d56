/* Makes the manifest's `deps` inputs of a job. It blocks, within the visit's deadline. */
#pragma once

#include "server/sources/access.h"

/* Reads "settings" of a worker's request, and adds "deps". A repository and each of its submodules has its "git" and
 * "commit", and the "refs" that lead there; a file has its "url" and "sha256". Each has "ref" and "path" where the
 * manifest does. Those with a path become part of "tree". `lock` is as in lock.h, or NULL. */
bool deps_add(const Visit *visit, json_t *request, const json_t *lock, GError **error);
