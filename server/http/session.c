#include "server/http/session.h"

#include "server/auth/token.h"

#define SESSION_SECONDS (7 * 24 * 3600)

/* A proxy in front may be where TLS ends. */
static bool is_secure(const Request *request)
{
    return g_str_equal(request->message.scheme, "https") ||
           g_str_has_prefix(request->services->identity->public_url, "https:");
}

/* Cookies know no ports, so two farms on one host need two names. The prefix keeps other hosts from setting it. */
static char *cookie_name(const Request *request)
{
    return g_strdup_printf("%saccelfarm-%.8s", is_secure(request) ? "__Host-" : "",
                           request->services->identity->key.public_key.hex);
}

static char *presented_id(const Request *request)
{
    g_autofree char *name = cookie_name(request);
    const char *secret = MHD_lookup_connection_value(request->connection, MHD_COOKIE_KIND, name);
    return secret ? token_id(secret) : NULL;
}

bool session_is_presented(const Request *request)
{
    g_autofree char *id = presented_id(request);
    return id;
}

Key *session_find_key(const Request *request, GError **error)
{
    g_autofree char *id = presented_id(request);
    g_autoptr(Key) key = sessions_find_key(request->db, id, error);
    if (!key || key->public_key)
        return g_steal_pointer(&key);
    return fail_null(error, FARM_ERROR_UNAUTHENTICATED,
                     "your session has ended; 'accelfarm web' prints a link for a new one");
}

/* With SameSite=Strict, a job's link in a chat or in a CI log would open as if logged out. */
static char *describe_cookie(const Request *request, const char *secret, int seconds)
{
    g_autofree char *name = cookie_name(request);
    return g_strdup_printf("%s=%s; Path=/; Max-Age=%d; HttpOnly; SameSite=Lax%s", name, secret, seconds,
                           is_secure(request) ? "; Secure" : "");
}

char *session_begin(const Request *request, GError **error)
{
    g_autofree char *secret = token_generate();
    g_autofree char *id = token_id(secret);
    return sessions_add(request->db, id, "cookie", request->public_key,
                        g_get_real_time() + SESSION_SECONDS * G_TIME_SPAN_SECOND, error)
               ? describe_cookie(request, secret, SESSION_SECONDS)
               : NULL;
}

char *session_end(const Request *request, GError **error)
{
    g_autofree char *id = presented_id(request);
    g_autoptr(Key) ended = sessions_take(request->db, id, "cookie", error);
    return ended ? describe_cookie(request, "", 0) : NULL;
}
