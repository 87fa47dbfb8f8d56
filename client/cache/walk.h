/* The paths that `accelfarm cache` works on, which all lie below one folder. */
#pragma once

#include "client/cache/root.h"

/* `given` as a path inside `folder`, or "" for the folder itself. The caller owns it. */
char *walk_relative(const char *folder, const char *given, GError **error);

/* Whether `path` belongs to the folder's own repository. Its hooks and settings run commands, so no entry holds it. */
bool walk_is_repository(const char *path);

typedef struct {
    int parent;
    const char *path;
    struct stat status;
    const char *target; /* of a link */
} Found;

typedef bool WalkVisit(const Found *found, void *context, GError **error);

/* Visits `path` and all below it in the order of their names, each folder first. It leaves out `root` itself and its
 * repository, and with a warning whatever vanishes below `path` meanwhile. */
bool walk_below(const Root *root, const char *path, WalkVisit *visit, void *context, GError **error);
