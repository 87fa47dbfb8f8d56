#include "common/net/signature.h"

#include <string.h>

#define refuse(error, ...) fail(error, FARM_ERROR_UNAUTHENTICATED, __VA_ARGS__)

static char *authority(const HttpMessage *message)
{
    const char *host = g_hash_table_lookup(message->headers, "host");
    if (!host)
        return NULL;
    const char *default_port = g_str_equal(message->scheme, "https") ? ":443" : ":80";
    return g_ascii_strdown(host,
                           (gssize)(strlen(host) - (g_str_has_suffix(host, default_port) ? strlen(default_port) : 0)));
}

static char *component_value(const HttpMessage *message, const char *name)
{
    const char *query = strchrnul(message->target, '?');
    if (g_str_equal(name, "@method"))
        return g_strdup(message->method);
    if (g_str_equal(name, "@path"))
        return g_strndup(message->target, (size_t)(query - message->target));
    if (g_str_equal(name, "@query"))
        return g_strdup(*query ? query : "?");
    if (g_str_equal(name, "@authority"))
        return authority(message);
    if (g_str_equal(name, "@scheme"))
        return g_strdup(message->scheme);
    if (g_str_equal(name, "@request-target"))
        return g_strdup(message->target);
    if (g_str_equal(name, "@target-uri")) {
        g_autofree char *host = authority(message);
        return host ? g_strconcat(message->scheme, "://", host, message->target, NULL) : NULL;
    }
    return g_strdup(g_hash_table_lookup(message->headers, name));
}

GString *signature_base(const HttpMessage *message, const Field *input, GError **error)
{
    g_autoptr(GString) base = g_string_new(NULL);
    list_each (const Field, component, input->items) {
        bool plain = component->type == FIELD_STRING && component->parameters->len == 0;
        g_autofree char *value = plain ? component_value(message, component->text) : NULL;
        if (!value)
            return fail_null(error, FARM_ERROR_UNAUTHENTICATED,
                             "component %u of the signature is unsupported or missing from the request",
                             component_index + 1);
        field_serialize(component, base);
        g_string_append_printf(base, ": %s\n", value);
    }
    field_serialize(input, g_string_append(base, "\"@signature-params\": "));
    return g_steal_pointer(&base);
}

void signature_sign(HttpMessage *message, const Digest *content, const KeyPair *key, int64_t now)
{
    if (content) {
        uint8_t raw[DIGEST_BYTES];
        text_unhex(content->hex, raw, sizeof raw);
        g_autofree char *encoded = g_base64_encode(raw, sizeof raw);
        g_hash_table_insert(message->headers, "content-digest", g_strdup_printf("sha-256=:%s:", encoded));
    }
    g_autofree char *nonce = text_random_hex(16);
    char *input = g_strdup_printf("sig=(\"@method\" \"@path\" \"@query\" \"@authority\"%s);created=%" G_GINT64_FORMAT
                                  ";nonce=\"%s\";keyid=\"%s\"",
                                  content ? " \"content-digest\"" : "", now, nonce, key->public_key.hex);
    g_hash_table_insert(message->headers, "signature-input", input);

    g_autoptr(GPtrArray) members = field_parse_dictionary("Signature-Input", input, NULL);
    g_autoptr(GString) base = signature_base(message, members->pdata[0], NULL);
    g_autofree char *signature = key_sign(key, base);
    g_hash_table_insert(message->headers, "signature", g_strdup_printf("sig=:%s:", signature));
}

static GPtrArray *parse_header(const HttpMessage *message, const char *name, GError **error)
{
    const char *text = g_hash_table_lookup(message->headers, name);
    if (!text)
        return fail_null(error, FARM_ERROR_UNAUTHENTICATED,
                         "the request has no %s header; sign it as RFC 9421 describes", name);
    return field_parse_dictionary(name, text, error);
}

static bool covers(const Field *input, const char *name)
{
    list_each (const Field, component, input->items)
        if (g_strcmp0(component->text, name) == 0)
            return true;
    return false;
}

static bool read_content_digest(const HttpMessage *message, Digest *content, GError **error)
{
    g_autoptr(GPtrArray) digests = parse_header(message, "content-digest", error);
    if (!digests)
        return false;
    const Field *sha256 = field_find(digests, "sha-256", FIELD_BYTES);
    size_t size = 0;
    g_autofree uint8_t *raw = sha256 ? g_base64_decode(sha256->text, &size) : NULL;
    if (size != DIGEST_BYTES)
        return refuse(error, "the content-digest header has no sha-256 digest");
    *content = digest_from_raw(raw);
    return true;
}

static bool read_parameters(const Field *input, Signature *signature, GError **error)
{
    const Field *created = field_find(input->parameters, "created", FIELD_INTEGER);
    const Field *nonce = field_find(input->parameters, "nonce", FIELD_STRING);
    const Field *keyid = field_find(input->parameters, "keyid", FIELD_STRING);
    const Field *algorithm = field_find(input->parameters, "alg", FIELD_STRING);
    if (!created || !nonce || !keyid)
        return refuse(error, "the signature must carry 'created', 'nonce' and 'keyid'");
    if (algorithm && !g_str_equal(algorithm->text, "ed25519"))
        return refuse(error, "the signature's 'alg' must be ed25519");
    if (!key_parse_public(keyid->text, &signature->key))
        return refuse(error, "the signature's 'keyid' must be an Ed25519 public key in hex");
    if (!*nonce->text || g_strlcpy(signature->nonce, nonce->text, sizeof signature->nonce) >= sizeof signature->nonce)
        return refuse(error, "the signature's 'nonce' must have 1 to %zu characters", sizeof signature->nonce - 1);
    signature->created = created->number;
    return true;
}

static bool check_time(const Field *input, int64_t created, int64_t now, GError **error)
{
    if (ABS(now - created) > SIGNATURE_WINDOW_SECONDS)
        return refuse(error,
                      "the request was signed %" G_GINT64_FORMAT " s %s the farm's clock, and %d s are allowed; "
                      "correct the clock on this machine or on the farm",
                      ABS(now - created), created < now ? "behind" : "ahead of", SIGNATURE_WINDOW_SECONDS);
    const Field *expires = field_find(input->parameters, "expires", FIELD_INTEGER);
    if (expires && expires->number < now)
        return refuse(error, "the signature expired %" G_GINT64_FORMAT " s ago by the farm's clock",
                      now - expires->number);
    return true;
}

/* A proxy may add a signature of its own. Ours is the first that names a key of our form. */
static const Field *choose_input(const GPtrArray *inputs)
{
    list_each (const Field, input, inputs) {
        const Field *keyid = field_find(input->parameters, "keyid", FIELD_STRING);
        PublicKey key;
        if (keyid && key_parse_public(keyid->text, &key))
            return input;
    }
    return inputs->pdata[0];
}

bool signature_verify(const HttpMessage *message, bool has_body, int64_t now, Signature *signature, GError **error)
{
    *signature = (Signature){0};
    g_autoptr(GPtrArray) inputs = parse_header(message, "signature-input", error);
    g_autoptr(GPtrArray) values = inputs ? parse_header(message, "signature", error) : NULL;
    if (!values)
        return false;
    const Field *input = choose_input(inputs);
    const Field *value = field_find(values, input->name, FIELD_BYTES);
    if (input->type != FIELD_LIST || !value)
        return refuse(error, "the signature and signature-input headers do not both describe '%s'", input->name);

    strv_each (name, WORDS("@method", "@path", "@query", "@authority", has_body ? "content-digest" : NULL))
        if (!covers(input, name))
            return refuse(error, "the signature must cover \"%s\"", name);
    if (!read_parameters(input, signature, error))
        return false;
    g_autoptr(GString) base = signature_base(message, input, error);
    if (!base)
        return false;
    if (!key_verify(&signature->key, base, value->text))
        return refuse(error, "the signature does not match the request; it was altered or signed with another key");
    return check_time(input, signature->created, now, error) &&
           (!covers(input, "content-digest") || read_content_digest(message, &signature->content, error));
}
