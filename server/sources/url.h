/* The addresses of git repositories and of files, as text. The caller owns what is returned. Any thread may call these.
 */
#pragma once

#include "common/base/error.h"

/* The one spelling that is compared, fetched and recorded. It refuses what a server might read as another path than
 * it seems, and any password. An error never repeats an address that may hold one. */
char *url_normalise(const char *url, GError **error);

/* A submodule's address, which may be relative to the normal address `base`, in normal form. */
char *url_of_submodule(const char *base, const char *url, GError **error);

/* The same for a file on a web server or of this machine. It keeps a last slash and a query. */
char *url_of_file(const char *url, GError **error);

/* Whether `url` is `prefix` or lies below it. Both are in normal form, and ".git" after the prefix does not count. */
bool url_is_below(const char *url, const char *prefix);

/* `url`, which lies below `prefix`, at the same place below `mirror`. */
char *url_move(const char *url, const char *prefix, const char *mirror);

bool url_is_http(const char *url);

/* The path in a file:// address, or NULL for any other. Borrows. */
const char *url_path(const char *url);
