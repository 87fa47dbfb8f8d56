#include "server/routes/routes.h"

#include "server/auth/ticket.h"
#include "server/auth/token.h"
#include "server/http/journal.h"
#include "server/routes/views.h"

#include <string.h>

#define TOKEN_LIFE (90 * G_TIME_SPAN_DAY)

static json_t *key_view(const Key *key)
{
    bool is_token = g_str_equal(key->kind, "token");
    return json_pack("{ss ss ss ss ss* so so so}", "name", key->name, "role", key->role, "namespace", key->namespace,
                     "scope", key->scope, "public_key", is_token ? NULL : key->public_key, "created",
                     view_time(key->created_at), "expires", view_time(key->expires_at), "revoked",
                     view_time(key->revoked_at));
}

static json_t *install_view(const Request *request, const Key *key)
{
    g_autofree char *command = ticket_install_command(request->services->identity, key);
    g_autofree char *ticket = ticket_for(request->services->identity, key->public_key);
    return json_pack("{ss ss ss}", "command", command, "ticket", ticket, "machine", portable_machine());
}

/* The key, with what its owner needs to reach the farm. */
static bool reply_key(Request *request, unsigned status, const Key *key)
{
    const Identity *identity = request->services->identity;
    return key && reply_json(request, status,
                             json_pack("{so so ss ss ss* ss sI}", "key", key_view(key), "install",
                                       install_view(request, key), "url", identity->public_url, "farm_key",
                                       identity->key.public_key.hex, "tls_pin", identity->tls_pin, "version",
                                       ACCELFARM_VERSION, "time", (json_int_t)(g_get_real_time() / G_USEC_PER_SEC)));
}

bool handle_self(Request *request, GError **error G_GNUC_UNUSED)
{
    return reply_key(request, MHD_HTTP_OK, request->key);
}

static bool manages_all(const Request *request)
{
    return g_str_equal(request->namespace, DEFAULT_NAMESPACE);
}

static bool check_namespace(const Request *request, const char *namespace, GError **error)
{
    if (!manages_all(request) && !g_str_equal(namespace, request->namespace))
        return fail(error, FARM_ERROR_FORBIDDEN, "this key manages only the namespace '%s'", request->namespace);
    return text_check_name("a namespace", namespace, error);
}

static bool check_scope(const char *scope, GError **error)
{
    size_t length = 0;
    while (g_ascii_isgraph(scope[length]))
        length++;
    return (length > 0 && length <= 200 && !scope[length]) ||
           fail(error, FARM_ERROR_INVALID, "a scope must be 1 to 200 ASCII characters, without spaces");
}

/* Completes `key`, whose identity, kind, and default scope and end are set, from `body`. Gives it as it was stored. */
static Key *admit(const Request *request, const json_t *body, Key key, GError **error)
{
    const json_t *lifetime = json_object_get(body, "expires_in");
    if (lifetime && (json_integer_value(lifetime) < 1 || json_integer_value(lifetime) > UINT32_MAX))
        return fail_null(error, FARM_ERROR_INVALID, "'expires_in' must be a positive number of seconds");
    key.namespace = json_text_or(body, "namespace", request->namespace);
    key.name = json_text(body, "name");
    key.role = json_text_or(body, "role", "");
    key.scope = json_text_or(body, "scope", key.scope);
    if (lifetime)
        key.expires_at = g_get_real_time() + json_integer_value(lifetime) * G_USEC_PER_SEC;
    Role role;
    g_autofree char *what = g_strdup_printf("a %s's name", key.kind);
    if (!text_check_name(what, key.name, error) || !role_parse(key.role, &role, error) ||
        !check_namespace(request, key.namespace, error) || !check_scope(key.scope, error) ||
        !keys_add(request->db, &key, error))
        return NULL;
    g_autofree char *action = g_strconcat(key.kind, ".add", NULL);
    journal_audit(
        request, action,
        json_pack("{ss ss ss ss}", "name", key.name, "namespace", key.namespace, "role", key.role, "scope", key.scope),
        "added the %s %s '%s' to '%s'", key.role, key.kind, key.name, key.namespace);
    return keys_find(request->db, key.public_key, error);
}

bool handle_key_add(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    if (!body)
        return false;
    PublicKey public_key;
    if (!key_parse_public(json_text(body, "public_key"), &public_key) ||
        !crypto_core_ed25519_is_valid_point(public_key.bytes))
        return fail(error, FARM_ERROR_INVALID,
                    "the public key must be the 64 hex digits that 'accelfarm key generate' prints");
    g_autofree char *private_scope = g_strdup_printf("key:%.16s", public_key.hex);
    g_autoptr(Key) added = admit(request, body, (Key){public_key.hex, .scope = private_scope, .kind = "key"}, error);
    return reply_key(request, MHD_HTTP_CREATED, added);
}

bool handle_token_add(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    if (!body)
        return false;
    Role role;
    if (!role_parse(json_text_or(body, "role", ""), &role, NULL) || !(role & ROLES_OF_TOKENS))
        return fail(error, FARM_ERROR_INVALID, "a token's role must be guest, read or cache; other roles need a key");
    g_autofree char *token = token_generate();
    g_autofree char *id = token_id(token);
    g_autofree char *private_scope = g_strndup(id, strlen("token:") + 16);
    Key key = {id, .scope = role == ROLE_GUEST ? MAIN_SCOPE : private_scope,
               .expires_at = g_get_real_time() + TOKEN_LIFE, .kind = "token"};
    g_autoptr(Key) added = admit(request, body, key, error);
    json_t *view = added ? key_view(added) : NULL;
    return view &&
           json_object_update_new(view,
                                  json_pack("{ss so ss ss*}", "token", token, "install", install_view(request, added),
                                            "url", request->services->identity->public_url, "tls_pin",
                                            request->services->identity->tls_pin)) == 0 &&
           reply_json(request, MHD_HTTP_CREATED, view);
}

/* Keys and tokens are listed and revoked alike. */
static const char *kind_of(const Request *request)
{
    return g_str_has_prefix(request->route->pattern, "/v1/tokens") ? "token" : "key";
}

bool handle_key_list(Request *request, GError **error)
{
    const char *kind = kind_of(request);
    g_autoptr(GPtrArray) rows = keys_list(request->db, manages_all(request) ? NULL : request->namespace, kind, error);
    g_autoptr(json_t) keys = json_array();
    list_each (Key, row, rows)
        json_array_append_new(keys, key_view(row));
    return rows && reply_json(request, MHD_HTTP_OK, json_pack("{s+O}", kind, "s", keys));
}

bool handle_key_revoke(Request *request, GError **error)
{
    const char *kind = kind_of(request);
    const char *given = request_parameter(request, "namespace"), *namespace = given ? given : request->namespace;
    if (!check_namespace(request, namespace, error))
        return false;
    g_autoptr(Key) key = keys_revoke(request->db, namespace, kind, request->subject, error);
    if (key && !key->public_key)
        return fail(error, FARM_ERROR_NOT_FOUND,
                    "the namespace '%s' has no %s named '%s' in use; see 'accelfarm %s list'", namespace, kind,
                    request->subject, kind);
    g_autofree char *action = g_strconcat(kind, ".revoke", NULL);
    if (key)
        journal_audit(request, action, json_pack("{ss ss}", "name", request->subject, "namespace", namespace),
                      "revoked the %s '%s' of '%s'", kind, request->subject, namespace);
    return key && reply_json(request, MHD_HTTP_OK, key_view(key));
}
