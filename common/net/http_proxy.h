/* The proxy on the way to a farm, as the usual variables name it. It is chosen here, and not by libcurl, so that a
 * message can tell whether there is one. */
#pragma once

#include <glib.h>

typedef struct {
    char *url;         /* may hold a password */
    char *description; /* "the proxy HOST:PORT (from VARIABLE)", which holds none */
} HttpProxy;

/* NULL where the way to `url`, which config_check_url() has passed, is direct. The caller owns the result. */
HttpProxy *http_proxy_for(const char *url);
void http_proxy_free(HttpProxy *proxy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpProxy, http_proxy_free)
