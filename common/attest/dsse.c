#include "common/attest/dsse.h"

#include <string.h>

#define PAYLOAD_TYPE "application/vnd.in-toto+json"

static GString *signed_text(const void *payload, size_t size)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "DSSEv1 %zu %s %zu ", strlen(PAYLOAD_TYPE), PAYLOAD_TYPE, size);
    return g_string_append_len(text, payload, (gssize)size);
}

json_t *dsse_seal(const json_t *statement, const KeyPair *key)
{
    g_autofree char *payload = json_canonical(statement);
    g_autoptr(GString) text = signed_text(payload, strlen(payload));
    g_autofree char *signature = key_sign(key, text);
    g_autofree char *encoded = g_base64_encode((const uint8_t *)payload, strlen(payload));
    return json_pack("{ss ss s[{ss}]}", "payloadType", PAYLOAD_TYPE, "payload", encoded, "signatures", "sig",
                     signature);
}

/* DSSE allows either alphabet, and the URL-safe one often comes without padding. */
static char *standard_base64(const char *text)
{
    const char *padding[] = {"", "", "==", "="};
    return g_strdelimit(g_strdelimit(g_strconcat(text, padding[strlen(text) % 4], NULL), "-", '+'), "_", '/');
}

json_t *dsse_open(const json_t *envelope, const PublicKey *key, GError **error)
{
    size_t size;
    g_autofree char *encoded = standard_base64(json_text_or(envelope, "payload", ""));
    g_autofree uint8_t *payload = g_base64_decode(encoded, &size);
    g_autoptr(GString) text = signed_text(payload, size);
    bool trusted = !key;
    json_each (signature, json_object_get(envelope, "signatures")) {
        g_autofree char *sig = standard_base64(json_text_or(signature, "sig", ""));
        trusted = trusted || key_verify(key, text, sig);
    }
    if (!trusted || g_strcmp0(json_text(envelope, "payloadType"), PAYLOAD_TYPE) != 0)
        return fail_null(error, FARM_ERROR_CORRUPT,
                         "the result does not bear the signature of the farm whose key is in client.json");
    return json_parse(payload, size, "the signed statement", error);
}
