#include "common/net/api_failure.h"

#define PROXY_WANTS_PASSWORD 407

static long number_of(CURL *curl, CURLINFO what)
{
    long number = 0;
    curl_easy_getinfo(curl, what, &number);
    return number;
}

bool api_failure_is_lasting(CURL *curl)
{
    long status = number_of(curl, CURLINFO_HTTP_CONNECTCODE);
    return status == 403 || status == PROXY_WANTS_PASSWORD ||
           number_of(curl, CURLINFO_RESPONSE_CODE) == PROXY_WANTS_PASSWORD;
}

static char *explain_refusal(const HttpProxy *proxy, long status)
{
    const char *name = proxy ? proxy->description : "a proxy";
    if (status == PROXY_WANTS_PASSWORD)
        return g_strdup_printf("%s wants a valid user and password (407); name it as http://USER:PASSWORD@HOST:PORT",
                               name);
    if (status >= 500)
        return g_strdup_printf("%s cannot connect to it (%ld); check the farm and the way from the proxy to it, or add "
                               "the farm's host to no_proxy",
                               name, status);
    return g_strdup_printf("%s refuses to connect to it (%ld); ask the proxy's admin to allow that host and port, or "
                           "add the farm's host to no_proxy",
                           name, status);
}

static const char *reason_for(CURL *curl, CURLcode result)
{
    long cause = number_of(curl, CURLINFO_OS_ERRNO);
    return result == CURLE_COULDNT_CONNECT && cause ? g_strerror((int)cause) : curl_easy_strerror(result);
}

/* libcurl's detail may quote the variable, so it is not shown here. */
static char *explain_proxy(CURL *curl, CURLcode result, const HttpProxy *proxy)
{
    long status = number_of(curl, CURLINFO_HTTP_CONNECTCODE);
    if (status != 0)
        return explain_refusal(proxy, status);
    if (result == CURLE_COULDNT_RESOLVE_PROXY)
        return g_strdup_printf("%s has a malformed address, or a name that does not resolve; correct that variable",
                               proxy->description);
    return g_strdup_printf("%s gives no connection: %s; check the proxy and that variable, or add the farm's host to "
                           "no_proxy",
                           proxy->description, reason_for(curl, result));
}

static char *explain_farm(CURL *curl, CURLcode result, const char *detail, const Config *config, const HttpProxy *proxy)
{
    if (result == CURLE_COULDNT_RESOLVE_HOST)
        return g_strdup("its name does not resolve; check the address, and this machine's DNS or https_proxy");
    if (result == CURLE_SSL_CACERT_BADFILE)
        return g_strdup_printf("this machine's certificate authorities cannot be read: %s; install ca-certificates",
                               detail);
    if (result == CURLE_SSL_CONNECT_ERROR)
        return g_strdup_printf("the TLS handshake failed: %s; check that this port serves TLS%s%s", detail,
                               proxy ? ", and that it passes " : "", proxy ? proxy->description : "");
    if (proxy)
        return g_strdup_printf("%s; check that accelfarmd runs there, and %s", reason_for(curl, result),
                               proxy->description);
    bool may_want_tls =
        g_str_has_prefix(config->url, "http:") && result != CURLE_COULDNT_CONNECT && result != CURLE_OPERATION_TIMEDOUT;
    return g_strdup_printf("%s; check that accelfarmd runs there%s", reason_for(curl, result),
                           may_want_tls ? ", and whether its address starts with https" : "");
}

static bool is_stuck_at_proxy(CURL *curl, const HttpProxy *proxy)
{
    curl_off_t ready_at = 0;
    curl_easy_getinfo(curl, CURLINFO_PRETRANSFER_TIME_T, &ready_at);
    return proxy && ready_at == 0 && number_of(curl, CURLINFO_HTTP_CONNECTCODE) / 100 != 2;
}

static bool fail_untrusted(CURLcode result, const char *detail, const Config *config, const HttpProxy *proxy,
                           GError **error)
{
    g_autofree char *reason =
        result == CURLE_PEER_FAILED_VERIFICATION ? g_strdup_printf(" (%s)", detail) : g_strdup("");
    g_autofree char *doubt =
        proxy ? g_strdup_printf(", unless %s puts its own in its place", proxy->description) : g_strdup("");
    return fail(error, FARM_ERROR_FORBIDDEN,
                "the certificate of %s is not one that %s trusts%s; ask the admin for %s%s", config->url,
                config->origin, reason, config->token ? "the farm's pin" : "a new client.json", doubt);
}

static bool fail_unreachable(const Config *config, const char *cause, GError **error)
{
    return fail(error, FARM_ERROR_UNREACHABLE, "cannot reach the farm at %s: %s", config->url, cause);
}

bool api_fail_transport(CURL *curl, CURLcode result, const char *detail, const Config *config, const HttpProxy *proxy,
                        GError **error)
{
    bool is_untrusted = result == CURLE_SSL_PINNEDPUBKEYNOTMATCH || result == CURLE_PEER_FAILED_VERIFICATION;
    bool is_over_socks = proxy && g_ascii_strncasecmp(proxy->url, "socks", 5) == 0;
    /* A SOCKS proxy gives no status, and has no certificate. */
    bool at_proxy = is_stuck_at_proxy(curl, proxy) && !(is_over_socks && is_untrusted);
    if (is_untrusted && !at_proxy)
        return fail_untrusted(result, detail, config, proxy, error);
    g_autofree char *cause =
        at_proxy ? explain_proxy(curl, result, proxy) : explain_farm(curl, result, detail, config, proxy);
    return fail_unreachable(config, cause, error);
}

bool api_fail_reply(long status, const Config *config, const HttpProxy *proxy, GError **error)
{
    FarmError code = error_from_problem(NULL, (unsigned)status);
    /* Inside a tunnel, a proxy cannot answer. */
    bool may_be_proxy = proxy && g_str_has_prefix(config->url, "http:");
    if (status == PROXY_WANTS_PASSWORD || (may_be_proxy && (status == 403 || code == FARM_ERROR_UNREACHABLE))) {
        g_autofree char *cause = explain_refusal(proxy, status);
        return fail_unreachable(config, cause, error);
    }
    return fail(error, code, "%s answered with HTTP status %ld, and not as a farm would; check the address, and %s",
                config->url, status, may_be_proxy ? proxy->description : "any proxy in front of the farm");
}
