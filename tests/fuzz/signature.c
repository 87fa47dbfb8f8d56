/* The input is a request's target and then its signature's headers, a line each. */
#include "common/net/signature.h"
#include "common/base/text.h"
#include "tests/fuzz/fuzz.h"

#define NOW 1700000000

static GString *serialize(const Field *member)
{
    GString *text = g_string_new("a=");
    field_serialize(member, text);
    return text;
}

static void check_canonical(const char *header)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) members = field_parse_dictionary("header", header, &error);
    fuzz_check_outcome(members, error);
    for (unsigned i = 0; members && i < members->len; i++) {
        g_autoptr(GString) once = serialize(members->pdata[i]);
        g_autoptr(GPtrArray) again = field_parse_dictionary("header", once->str, &error);
        g_assert_no_error(error);
        g_assert_cmpuint(again->len, ==, 1);
        g_autoptr(GString) twice = serialize(again->pdata[0]);
        g_assert_cmpstr(once->str, ==, twice->str);
    }
}

/* No mutation finds a valid signature, so this makes one, to reach the checks that follow it. */
static void sign_first_input(const HttpMessage *message, const KeyPair *key)
{
    const char *header = g_hash_table_lookup(message->headers, "signature-input");
    g_autoptr(GPtrArray) inputs = header ? field_parse_dictionary("header", header, NULL) : NULL;
    const Field *input = inputs ? inputs->pdata[0] : NULL;
    g_autoptr(GString) base = input && input->type == FIELD_LIST ? signature_base(message, input, NULL) : NULL;
    g_autofree char *value = base ? key_sign(key, base) : NULL;
    if (value)
        g_hash_table_insert(message->headers, "signature", g_strdup_printf("%s=:%s:", input->name, value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(data, size);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 6);
    if (!lines[0])
        return 0;
    g_autoptr(GHashTable) headers = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    Words names = WORDS("host", "signature-input", "content-digest", "signature");
    for (size_t i = 0; names[i] && lines[i + 1]; i++) {
        g_hash_table_insert(headers, (char *)names[i], g_strdup(lines[i + 1]));
        check_canonical(lines[i + 1]);
    }
    HttpMessage message = {"POST", "https", lines[0], headers};
    bool has_body = size % 2;
    Signature found;
    g_autoptr(GError) error = NULL;
    g_assert_false(signature_verify(&message, has_body, NOW, &found, &error));
    g_assert_true(error_is(error, FARM_ERROR_UNAUTHENTICATED));

    /* The key of RFC 9421, appendix B.1.4. */
    KeyPair key;
    key_parse_seed("9f8362f87a484a954e6e740c5b4c0e84229139a20aa8ab56ff66586f6a7d29c5", &key);
    sign_first_input(&message, &key);
    if (!signature_verify(&message, has_body, NOW, &found, NULL))
        return 0;
    g_assert_cmpstr(found.key.hex, ==, key.public_key.hex);
    g_assert_cmpint(ABS(found.created - NOW), <=, SIGNATURE_WINDOW_SECONDS);
    g_assert_true(*found.nonce && (!has_body || *found.content.hex));
    message.method = "PUT";
    g_assert_false(signature_verify(&message, has_body, NOW, &found, NULL));
    return 0;
}
