/* The addresses of git repositories, as text. The caller owns what is returned. Any thread may call these. */
#pragma once

#include "common/base/error.h"

/* The one spelling that is compared, fetched and recorded. It refuses what a server might read as another path than
 * it seems, and any password. An error never repeats an address that may hold one. */
char *url_normalise(const char *url, GError **error);

/* A submodule's address, which may be relative to the normal address `base`, in normal form. */
char *url_of_submodule(const char *base, const char *url, GError **error);

/* Whether `url` is `prefix` or lies below it. Both are in normal form, and ".git" after the prefix does not count. */
bool url_is_below(const char *url, const char *prefix);

bool url_is_http(const char *url);
