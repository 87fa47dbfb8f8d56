#include "common/net/config.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"

#include <string.h>

static const char *setting(const char *variable)
{
    const char *value = g_getenv(variable);
    return value && *value ? value : NULL;
}

bool config_check_url(const char *url, GError **error)
{
    g_autoptr(GUri) uri = url ? g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL) : NULL;
    if (uri && g_strv_contains(WORDS("http", "https"), g_uri_get_scheme(uri)) && g_uri_get_host(uri) &&
        *g_uri_get_host(uri) && !g_uri_get_userinfo(uri) && !g_uri_get_query(uri) && !g_uri_get_fragment(uri) &&
        strlen(g_uri_get_path(uri)) <= 1)
        return true;
    return fail(error, FARM_ERROR_INVALID, "'%s' is no farm's address; write one such as https://HOST:7440",
                url ? url : "");
}

static Config *from_json(const json_t *json, const char *origin, GError **error)
{
    g_autoptr(Config) config = g_new0(Config, 1);
    const char *url = json_text(json, "url");
    bool valid = config_check_url(url, error) &&
                 (key_parse_seed(json_text(json, "key"), &config->key) ||
                  fail(error, FARM_ERROR_INVALID, "'key' must be 64 hex digits")) &&
                 (key_parse_public(json_text(json, "farm_key"), &config->farm_key) ||
                  fail(error, FARM_ERROR_INVALID, "'farm_key' must be 64 hex digits"));
    if (!valid) {
        g_prefix_error(error, "%s: ", origin);
        return NULL;
    }
    config->origin = g_strdup(origin);
    config->url = g_strndup(url, strlen(url) - g_str_has_suffix(url, "/"));
    config->tls_pin = g_strdup(json_text(json, "tls_pin"));
    return g_steal_pointer(&config);
}

Config *config_parse(GBytes *text, const char *origin, const char *default_key, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) json = json_parse_saved(text, origin, &cause);
    if (!json) {
        /* jansson's message quotes the text near a mistake, which here may be the key. */
        const char *quote = strstr(cause->message, " near '");
        return fail_null(error, FARM_ERROR_INVALID, "%.*s", quote ? (int)(quote - cause->message) : INT_MAX,
                         cause->message);
    }
    if (default_key && !json_object_get(json, "key"))
        json_object_set_new(json, "key", json_string(default_key));
    return from_json(json, origin, error);
}

Config *config_load(const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) text = fs_read_file(AT_FDCWD, path, MAX_MANIFEST_SIZE, &cause);
    if (!text)
        fail_as(error, FARM_ERROR_INVALID, &cause);
    return text ? config_parse(text, path, NULL, error) : NULL;
}

Config *config_find(GError **error)
{
    const char *text = setting("ACCELFARM_CONFIG_JSON"), *path = setting("ACCELFARM_CONFIG");
    if (text) {
        g_autoptr(GBytes) bytes = g_bytes_new_static(text, strlen(text));
        return config_parse(bytes, "ACCELFARM_CONFIG_JSON", NULL, error);
    }
    if (path)
        return config_load(path, error);
    strv_each (base, WORDS(g_get_user_config_dir(), g_get_user_state_dir())) {
        g_autofree char *candidate = g_build_filename(base, "accelfarm", "client.json", NULL);
        if (g_file_test(candidate, G_FILE_TEST_EXISTS))
            return config_load(candidate, error);
    }
    return fail_null(
        error, FARM_ERROR_UNREACHABLE,
        "no farm is set up; start one here with 'accelfarmd', or run 'accelfarm login FILE' with a client.json from "
        "its admin");
}

bool config_is_loopback(const char *host)
{
    return g_str_equal(host, "localhost") || g_str_equal(host, "::1") ||
           (g_hostname_is_ip_address(host) && g_str_has_prefix(host, "127."));
}

static bool check_token_settings(const char *url, const char *token, const char *pin, GError **error)
{
    if (!url)
        return fail(error, FARM_ERROR_INVALID, "ACCELFARM_TOKEN is set; set ACCELFARM_URL to the farm's address too");
    if (!config_check_url(url, error))
        return false;
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    if (g_str_equal(g_uri_get_scheme(uri), "http") && !config_is_loopback(g_uri_get_host(uri)))
        return fail(error, FARM_ERROR_INVALID, "a token would travel to %s in the clear; use https in ACCELFARM_URL",
                    url);
    if (pin && !g_str_has_prefix(pin, "sha256//"))
        return fail(error, FARM_ERROR_INVALID,
                    "ACCELFARM_TLS_PIN must start with 'sha256//', as 'accelfarm token create' prints it");
    return !token || !token[strspn(token, G_CSET_a_2_z G_CSET_DIGITS "_")] ||
           fail(error, FARM_ERROR_INVALID, "ACCELFARM_TOKEN must hold only what 'accelfarm token create' prints");
}

Config *config_find_for_cache(bool needs_token, GError **error)
{
    const char *url = setting("ACCELFARM_URL"), *pin = setting("ACCELFARM_TLS_PIN");
    const char *given = needs_token ? setting("ACCELFARM_TOKEN") : NULL;
    if (!url && !given)
        return config_find(error);
    if (needs_token && !given)
        return fail_null(
            error, FARM_ERROR_UNAUTHENTICATED,
            "ACCELFARM_URL is set and ACCELFARM_TOKEN is empty; a pull request from a fork needs a guest token");
    g_autofree char *token = given ? g_strstrip(g_strdup(given)) : NULL;
    if (!check_token_settings(url, token, pin, error))
        return NULL;
    Config *config = g_new(Config, 1);
    *config = (Config){g_strdup("ACCELFARM_TLS_PIN"), g_strndup(url, strlen(url) - g_str_has_suffix(url, "/")),
                       .tls_pin = g_strdup(pin), .token = g_strdup(token ? token : "")};
    return config;
}

json_t *config_describe(const char *url, const KeyPair *key, const PublicKey *farm_key, const char *tls_pin)
{
    g_autofree char *seed = key ? key_seed_hex(key) : NULL;
    return json_pack("{ss ss* ss ss*}", "url", url, "key", seed, "farm_key", farm_key->hex, "tls_pin", tls_pin);
}

Digest config_digest(const Config *config)
{
    g_autoptr(Hasher) hasher = hasher_new();
    strv_each (part, WORDS(config->url, config->key.public_key.hex, config->farm_key.hex, config->tls_pin))
        hasher_add_text(hasher, part);
    return hasher_finish(hasher);
}

void config_free(Config *config)
{
    g_free(config->origin);
    g_free(config->url);
    g_free(config->tls_pin);
    g_free(config->token);
    sodium_memzero(config, sizeof *config);
    g_free(config);
}
