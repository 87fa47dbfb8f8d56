/* This machine's programs. The caller owns what is returned. */
#pragma once

#include <stdbool.h>

/* The program that a name or a path means, passing over accelfarm's shims and other launchers'; or NULL. */
char *programs_find(const char *name);
/* The same along any PATH, and passing over nothing. */
char *programs_find_along(const char *name, const char *search);
/* The program that `path` comes down to, past scripts that do nothing but forward. */
char *programs_see_through(const char *path);
/* Whether two paths come down to one file. */
bool programs_are_same(const char *path, const char *other);
/* PATH without the folders that hold a shim named `name`. */
char *programs_path_without_shims(const char *name);
