#include "server/routes/routes.h"

#include "server/db/keys.h"
#include "server/job_view.h"

static json_t *key_view(const json_t *key)
{
    return json_pack("{ss ss ss ss ss so so so}", "name", json_text(key, "name"), "role", json_text(key, "role"),
                     "namespace", json_text(key, "namespace"), "scope", json_text(key, "scope"), "public_key",
                     json_text(key, "public_key"), "created", view_time(key, "created_at"), "expires",
                     view_time(key, "expires_at"), "revoked", view_time(key, "revoked_at"));
}

/* The key, with what its owner needs to reach the farm. */
static bool reply_key(Request *request, unsigned status, const json_t *key)
{
    const Farm *farm = request->farm;
    return key && reply_json(request, status,
                             json_pack("{so ss ss ss* ss sI}", "key", key_view(key), "url", farm->public_url,
                                       "farm_key", farm->key.public_key.hex, "tls_pin", farm->tls_pin, "version",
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
    const json_t *lifetime = json_object_get(body, "expires_in");
    if (lifetime && (json_integer_value(lifetime) < 1 || json_integer_value(lifetime) > UINT32_MAX))
        return fail(error, FARM_ERROR_INVALID, "'expires_in' must be a positive number of seconds");

    g_autofree char *private_scope = g_strdup_printf("key:%.16s", public_key.hex);
    NewKey key = {public_key.hex,
                  json_text_or(body, "namespace", request->namespace),
                  json_text(body, "name"),
                  json_text_or(body, "role", ""),
                  json_text_or(body, "scope", private_scope),
                  lifetime ? g_get_real_time() + json_integer_value(lifetime) * G_USEC_PER_SEC : 0};
    Role role;
    if (!text_check_name("a key's name", key.name, error) || !role_parse(key.role, &role, error) ||
        !check_namespace(request, key.namespace, error) || !check_scope(key.scope, error) ||
        !keys_add(request->farm->db, &key, error))
        return false;
    g_message("key '%s' added the %s key '%s' to '%s'", json_text(request->key, "name"), key.role, key.name,
              key.namespace);
    g_autoptr(json_t) added = keys_find(request->farm->db, key.public_key, error);
    return reply_key(request, MHD_HTTP_CREATED, added);
}

bool handle_key_list(Request *request, GError **error)
{
    g_autoptr(json_t) rows = keys_list(request->farm->db, manages_all(request) ? NULL : request->namespace, error);
    g_autoptr(json_t) keys = json_array();
    json_each (row, rows)
        json_array_append_new(keys, key_view(row));
    return rows && reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "keys", keys));
}

bool handle_key_revoke(Request *request, GError **error)
{
    const char *given = request_parameter(request, "namespace"), *namespace = given ? given : request->namespace;
    if (!check_namespace(request, namespace, error))
        return false;
    g_autoptr(json_t) key = keys_revoke(request->farm->db, namespace, request->subject, error);
    if (json_is_null(key))
        return fail(error, FARM_ERROR_NOT_FOUND,
                    "the namespace '%s' has no key named '%s' in use; see 'accelfarm key list'", namespace,
                    request->subject);
    if (key)
        g_message("key '%s' revoked the key '%s' of '%s'", json_text(request->key, "name"), request->subject,
                  namespace);
    return key && reply_json(request, MHD_HTTP_OK, key_view(key));
}
