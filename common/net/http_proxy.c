#include "common/net/http_proxy.h"

#include "common/net/config.h"

#include <arpa/inet.h>
#include <string.h>

static const char *first_set(Words variables)
{
    strv_each (variable, variables)
        if (g_getenv(variable) && *g_getenv(variable))
            return variable;
    return NULL;
}

static bool is_in_network(const char *host, const char *network)
{
    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    uint8_t address[16], start[16];
    guint64 most = family == AF_INET6 ? 128 : 32, bits = most;
    g_auto(GStrv) parts = g_strsplit(network, "/", 2);
    if (inet_pton(family, host, address) != 1 || inet_pton(family, parts[0], start) != 1 ||
        (parts[1] && !g_ascii_string_to_unsigned(parts[1], 10, 0, most, &bits, NULL)))
        return false;
    return memcmp(address, start, bits / 8) == 0 &&
           (bits % 8 == 0 || (address[bits / 8] ^ start[bits / 8]) >> (8 - bits % 8) == 0);
}

/* In lower case, between dots, so that a suffix is one of whole labels. */
static char *dotted(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return g_strconcat(*lower == '.' ? "" : ".", lower, g_str_has_suffix(lower, ".") ? "" : ".", NULL);
}

static bool is_in_domain(const char *host, const char *domain)
{
    g_autofree char *whole = dotted(host);
    g_autofree char *suffix = dotted(domain);
    return suffix[1] && g_str_has_suffix(whole, suffix);
}

static bool is_exempt(const char *host)
{
    const char *variable = first_set(WORDS("no_proxy", "NO_PROXY"));
    g_auto(GStrv) patterns = g_strsplit_set(variable ? g_getenv(variable) : "", ", \t", -1);
    strv_each (pattern, patterns)
        if (*pattern && (g_str_equal(pattern, "*") ||
                         (g_hostname_is_ip_address(host) ? is_in_network : is_in_domain)(host, pattern)))
            return true;
    return config_is_loopback(host);
}

/* A password may hold any character, so all up to the last '@' goes. */
static char *describe(const char *url, const char *variable)
{
    const char *at = strrchr(url, '@'), *scheme_end = strstr(url, "://");
    const char *address = at ? at + 1 : scheme_end ? scheme_end + 3 : url;
    return g_strdup_printf("the proxy %.*s (from %s)", (int)strcspn(address, "/"), address, variable);
}

HttpProxy *http_proxy_for(const char *url)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    /* Like libcurl, it ignores HTTP_PROXY, which a request to a CGI program can set. */
    const char *variable = first_set(g_str_equal(g_uri_get_scheme(uri), "https")
                                         ? WORDS("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
                                         : WORDS("http_proxy", "all_proxy", "ALL_PROXY"));
    if (!variable || is_exempt(g_uri_get_host(uri)))
        return NULL;
    return g_memdup2(&(HttpProxy){g_strdup(g_getenv(variable)), describe(g_getenv(variable), variable)},
                     sizeof(HttpProxy));
}

void http_proxy_free(HttpProxy *proxy)
{
    g_free(proxy->url);
    g_free(proxy->description);
    g_free(proxy);
}
