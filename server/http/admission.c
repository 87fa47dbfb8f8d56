#include "server/http/admission.h"

#include "common/net/protocol.h"
#include "server/auth/ticket.h"
#include "server/auth/token.h"
#include "server/http/session.h"

#include <string.h>

static enum MHD_Result collect_header(void *context, enum MHD_ValueKind kind G_GNUC_UNUSED, const char *name,
                                      const char *value)
{
    GHashTable *headers = context;
    char *key = g_ascii_strdown(name, -1);
    const char *earlier = g_hash_table_lookup(headers, key);
    g_hash_table_insert(headers, key,
                        g_strchomp(g_strconcat(earlier ? earlier : "", earlier ? ", " : "", value, NULL)));
    return MHD_YES;
}

/* libmicrohttpd lets framings pass that a proxy in front might read differently. */
static bool read_framing(Request *request, GError **error)
{
    const char *length = request_header(request, "content-length");
    const char *encoding = request_header(request, "transfer-encoding");
    request->declared_size = encoding ? -1 : 0;
    if (encoding ? !length && g_ascii_strcasecmp(encoding, "chunked") == 0
                 : !length || g_ascii_string_to_signed(length, 10, 0, INT64_MAX, &request->declared_size, NULL))
        return true;
    request->declared_size = -1;
    return fail(error, FARM_ERROR_INVALID, "the body needs exactly one Content-Length, or chunked encoding alone");
}

static bool match_path(const char *pattern, const char *path, char **subject)
{
    const char *slot = strchr(pattern, '{');
    if (!slot)
        return g_str_equal(pattern, path);
    size_t before = (size_t)(slot - pattern);
    if (strncmp(pattern, path, before) != 0)
        return false;
    bool takes_rest = slot[1] == '*';
    const char *start = path + before, *end = strchrnul(start, takes_rest ? '\0' : '/');
    if (!takes_rest && (end == start || !g_str_equal(slot + 2, end)))
        return false;
    *subject = g_uri_unescape_segment(start, end, "/");
    return *subject;
}

static bool is_text(const char *target)
{
    g_autofree char *plain = g_uri_unescape_string(target, NULL);
    return plain && g_utf8_validate(plain, -1, NULL);
}

bool admission_route(Request *request, const Route *routes, GError **error)
{
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, collect_header, request->message.headers);
    if (!read_framing(request, error))
        return false;

    const char *target = request->message.target, *method = request->message.method;
    g_autofree char *path = g_strndup(target, strcspn(target, "?"));
    bool path_exists = false;
    for (const Route *route = routes; route->method && !request->route; route++) {
        g_autofree char *subject = NULL;
        if (!match_path(route->pattern, path, &subject))
            continue;
        path_exists = true;
        if (g_str_equal(route->method, g_str_equal(method, "HEAD") ? "GET" : method)) {
            request->route = route;
            request->subject = g_steal_pointer(&subject);
        }
    }
    if (!request->route)
        return fail(error, path_exists ? FARM_ERROR_METHOD : FARM_ERROR_NOT_FOUND,
                    "this farm has no route %.20s %.200s", method, path);
    if (request->route->roles & OR_SESSION && !is_text(target))
        return fail(error, FARM_ERROR_INVALID, "the path and the query must be UTF-8 text, with %% only in escapes");
    if (request->declared_size > request->route->max_body)
        return fail(error, FARM_ERROR_TOO_LARGE,
                    "the body is larger than this route's limit of %" G_GINT64_FORMAT " bytes",
                    request->route->max_body);
    return true;
}

static bool check_key(const Key *key, GError **error)
{
    if (!key->public_key)
        return fail(error, FARM_ERROR_UNAUTHENTICATED,
                    "this farm does not know the key that signed the request; ask its admin for one");
    bool revoked = key->revoked_at;
    int64_t end = revoked ? key->revoked_at : key->expires_at;
    if (!revoked && (end == 0 || end > g_get_real_time()))
        return true;
    g_autofree char *when = text_time(end);
    return fail(error, FARM_ERROR_UNAUTHENTICATED, "the %s '%s' %s at %s; ask the farm's admin for a new one",
                key->kind, key->name, revoked ? "was revoked" : "expired", when);
}

/* Makes `request->key`, which is NULL after a failure, the request's sender if it is good. */
static bool adopt_key(Request *request, GError **error)
{
    if (!request->key || !check_key(request->key, error))
        return false;
    request->namespace = request->key->namespace;
    request->public_key = request->key->public_key;
    return role_parse(request->key->role, &request->role, error);
}

/* A signature or a cookie counts before an Authorization header, which may be meant for a proxy in front. */
static char *presented_token_id(const Request *request)
{
    const char *header = request_header(request, "authorization");
    g_autofree char *token = header && !request_header(request, "signature") ? token_from_header(header) : NULL;
    bool may_be_ticket = token && request->route->roles & OR_TICKET && g_str_has_prefix(token, TICKET_PREFIX);
    char *id = may_be_ticket ? ticket_key_id(request->services->identity, token) : NULL;
    if (id)
        return id;
    return token ? token_id(token) : NULL;
}

/* As keys_find(). */
static Key *find_key(const Services *services, const char *id, GError **error)
{
    Key *key = lookup_cache_get(services->lookups, id, "", LOOKUP_SHORT_LIFE);
    if (key)
        return key;
    int64_t mark = g_get_monotonic_time();
    key = keys_find(services->db, id, error);
    if (key && key->public_key)
        lookup_cache_put(services->lookups, id, "", mark, key);
    return key;
}

static bool identify_token(Request *request, const char *id, GError **error)
{
    request->key = find_key(request->services, id, error);
    if (request->key && !request->key->public_key)
        return fail(error, FARM_ERROR_UNAUTHENTICATED, "this farm does not know the token; ask its admin for one");
    return adopt_key(request, error);
}

static bool identify_signer(Request *request, bool *is_new, GError **error)
{
    int64_t now = g_get_real_time() / G_USEC_PER_SEC;
    Signature signature;
    if (!signature_verify(&request->message, request->declared_size != 0, now, &signature, error))
        return false;
    request->key = find_key(request->services, signature.key.hex, error);
    if (!request->key || !check_key(request->key, error) ||
        !nonces_use(request->services->nonces, signature.key.hex, signature.nonce, signature.created, is_new, error))
        return false;
    if (!*is_new)
        return fail(error, FARM_ERROR_UNAUTHENTICATED,
                    "this request is a replay: its nonce has been used; sign each request anew");
    request->signed_digest = signature.content;
    return adopt_key(request, error);
}

static bool identify(Request *request, bool *is_new, GError **error)
{
    bool is_signed = request_header(request, "signature");
    if (request->route->roles & OR_SESSION && !is_signed && session_is_presented(request)) {
        request->key = session_find_key(request, error);
        request->by_cookie = true;
        return adopt_key(request, error);
    }
    g_autofree char *id = presented_token_id(request);
    if (id && !(request->route->roles & OR_TOKEN))
        return fail(error, FARM_ERROR_UNAUTHENTICATED, "this route takes no token; sign the request with a key");
    if (id)
        return identify_token(request, id, error);
    if (request->route->roles & OR_TOKEN && !is_signed)
        return fail(error, FARM_ERROR_UNAUTHENTICATED,
                    "the request has no signature and no token; send a token as Bearer, or as Basic's password");
    return identify_signer(request, is_new, error);
}

static bool check_role(const Request *request, Role roles, GError **error)
{
    return (request->role & roles) ||
           fail(error, FARM_ERROR_FORBIDDEN, "the %s '%s' has the role '%s', and this needs '%s'", request->key->kind,
                request->key->name, role_name(request->role), role_name(roles));
}

/* 0 for another program than accelfarm's. */
static int64_t callers_protocol(const Request *request)
{
    const char *number = request_header(request, "accelfarm-protocol"), *agent = request_header(request, "user-agent");
    return number ? MAX(g_ascii_strtoll(number, NULL, 10), -1) : agent && g_str_has_prefix(agent, "accelfarm/");
}

/* Every release takes FARM_ERROR_FORBIDDEN as final, and shows its text. */
static bool check_protocol(const Request *request, GError **error)
{
    int64_t protocol = callers_protocol(request);
    bool is_worker = request->role == ROLE_WORKER;
    /* ccache and the like speak no protocol of ours, even through 'accelfarm proxy'. */
    if (protocol == 0 || request->route->roles & OR_TICKET || g_str_has_prefix(request->route->pattern, "/cache/") ||
        (protocol <= PROTOCOL && protocol >= (is_worker ? PROTOCOL_OF_OLDEST_WORKER : PROTOCOL_OF_OLDEST_CLIENT)))
        return true;
    g_autofree char *command = ticket_install_command(request->services->identity, request->key);
    return fail(error, FARM_ERROR_FORBIDDEN,
                "this %s is too %s for its farm (it speaks protocol %" G_GINT64_FORMAT ", and the farm %d); to install "
                "the farm's own version in ~/.local/bin, run: %s",
                is_worker ? "worker" : "client", protocol > PROTOCOL ? "new" : "old", protocol, PROTOCOL, command);
}

bool admission_check_token(Request *request, const char *token, Role roles, GError **error)
{
    g_autofree char *id = token_id(token);
    return identify_token(request, id, error) && check_role(request, roles, error);
}

bool admission_check_key(Request *request, const char *public_key, GError **error)
{
    request->key = keys_find(request->db, public_key, error);
    return adopt_key(request, error);
}

bool admission_recognize(Request *request)
{
    g_autofree char *id = request->route->roles & OR_TOKEN ? presented_token_id(request) : NULL;
    request->key = id ? lookup_cache_get(request->services->lookups, id, "", LOOKUP_SHORT_LIFE) : NULL;
    if (adopt_key(request, NULL) && check_role(request, request->route->roles, NULL) && check_protocol(request, NULL))
        return true;
    request->namespace = request->public_key = NULL;
    g_clear_pointer(&request->key, shape_unref);
    return false;
}

bool admission_authorize(Request *request)
{
    g_autoptr(GError) error = NULL;
    bool is_new = true;
    if (request->route->roles == ROLE_UNSIGNED ||
        (identify(request, &is_new, &error) && check_role(request, request->route->roles, &error) &&
         check_protocol(request, &error)))
        return true;
    reply_problem(request, error);
    if (!is_new)
        reply_header(request, "Accelfarm-Replay", "?1");
    return false;
}

bool admission_check_body(Request *request, GError **error)
{
    if (!request->signed_digest.hex[0])
        return true;
    Digest found =
        request->spool ? *temp_file_digest(request->spool) : digest_of(request->body->str, request->body->len);
    return digest_equal(&found, &request->signed_digest) ||
           fail(error, FARM_ERROR_UNAUTHENTICATED,
                "the body does not match its signed content-digest; it was altered on the way");
}

bool admission_confirm(const Request *request, GError **error)
{
    if (!request->key || g_get_monotonic_time() < request->arrived_at + G_TIME_SPAN_SECOND / 10)
        return true;
    g_autoptr(Key) key = find_key(request->services, request->public_key, error);
    return key && check_key(key, error);
}
