/* Paths as text. Nothing here touches a file system. Any thread may call these. */
#pragma once

#include <stdbool.h>

/* One component: not empty, "." or "..", and without a slash. */
bool path_is_name(const char *name);

/* Names joined by single slashes, within the limits on length and depth. Such a path cannot leave a folder. */
bool path_is_inside(const char *path);

/* Whether a link at `path`, relative to a root, stays below that root, provided that all other links there do. */
bool path_link_is_inside(const char *path, const char *target);

/* What follows `folder` in `path`: "" for the folder itself, NULL for a path elsewhere. Borrows from `path`. */
const char *path_below(const char *path, const char *folder);

/* Whether `path` is one of `folders`, a list that ends with NULL, or lies below one. */
bool path_any_holds(const char *const *folders, const char *path);

/* `name` below `folder`, where an empty folder is the root of a relative path. The caller owns the result. */
char *path_join(const char *folder, const char *name);

/* These borrow from `path`. The extension includes its dot, and is "" where there is none. */
const char *path_name(const char *path);
const char *path_extension(const char *path);

/* `path` without its extension. The caller owns the result. */
char *path_strip_extension(const char *path);

/* Shell patterns, in which a component "**" matches any number of folders. A pattern that matches a folder matches
 * everything below it. Wildcards do not match a leading dot, except below such a folder. */
bool path_matches(const char *pattern, const char *path);
