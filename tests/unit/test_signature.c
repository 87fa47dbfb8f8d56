#include "common/base/text.h"
#include "common/net/signature.h"

static GHashTable *headers_of(Words pairs)
{
    GHashTable *headers = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    for (; *pairs; pairs += 2)
        g_hash_table_insert(headers, (char *)pairs[0], g_strdup(pairs[1]));
    return headers;
}

/* RFC 9421, appendix B.2.6, with the key of B.1.4. */
static void test_published_vector(void)
{
    g_autoptr(GHashTable) headers = headers_of(WORDS("host", "example.com", "date", "Tue, 20 Apr 2021 02:07:55 GMT",
                                                     "content-type", "application/json", "content-length", "18"));
    g_autoptr(GPtrArray) inputs =
        field_parse_dictionary("input",
                               "sig-b26=(\"date\" \"@method\" \"@path\" \"@authority\" \"content-type\" "
                               "\"content-length\");created=1618884473;keyid=\"test-key-ed25519\"",
                               NULL);
    g_autoptr(GString) base =
        signature_base(&(HttpMessage){"POST", "https", "/foo?param=Value&Pet=dog", headers}, inputs->pdata[0], NULL);
    KeyPair key;
    g_assert_true(key_parse_seed("9f8362f87a484a954e6e740c5b4c0e84229139a20aa8ab56ff66586f6a7d29c5", &key));
    g_autofree char *signature = key_sign(&key, base);
    g_assert_cmpstr(signature, ==,
                    "wqcAqbmYJ2ji2glfAMaRy4gruYYnx2nEFN2HN6jrnDnQCK1u02Gb04v9EDgwUPiu4A0w6vuQv5lIp5WPpBKRCw==");
}

static void test_each_part_is_covered(void)
{
    g_autoptr(GHashTable) headers = headers_of(WORDS("host", "farm:7440"));
    HttpMessage message = {"POST", "http", "/v1/jobs?a=%20", headers};
    KeyPair key = key_generate();
    Digest content = digest_of("{}", 2);
    Signature found;
    signature_sign(&message, &content, &key, 1000);
    g_assert_true(signature_verify(&message, true, 1000, &found, NULL));
    g_assert_cmpstr(found.content.hex, ==, content.hex);
    g_assert_cmpstr(found.key.hex, ==, key.public_key.hex);

    g_assert_false(signature_verify(&(HttpMessage){"PUT", "http", message.target, headers}, true, 1000, &found, NULL));
    g_assert_false(
        signature_verify(&(HttpMessage){"POST", "http", "/v1/keys?a=%20", headers}, true, 1000, &found, NULL));
    g_assert_false(signature_verify(&(HttpMessage){"POST", "http", "/v1/jobs?a=+", headers}, true, 1000, &found, NULL));
    g_assert_true(signature_verify(&message, true, 1000 + SIGNATURE_WINDOW_SECONDS, &found, NULL));
    g_assert_false(signature_verify(&message, true, 1001 + SIGNATURE_WINDOW_SECONDS, &found, NULL));
    g_hash_table_insert(headers, "host", g_strdup("other:7440"));
    g_assert_false(signature_verify(&message, true, 1000, &found, NULL));
}

static void test_fields_become_canonical(void)
{
    g_autoptr(GPtrArray) members =
        field_parse_dictionary("h", "a=?0,  b=(  \"x\\\"\"   t;p );  n=-7;f=?1;k=:AA==:", NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    field_serialize(field_find(members, "b", FIELD_LIST), text);
    g_assert_cmpstr(text->str, ==, "(\"x\\\"\" t;p);n=-7;f;k=:AA==:");
}

static void test_malformed_fields(void)
{
    strv_each (text, WORDS("", "a=", "A=1", "a=(", "a=(\"x\"\"y\")", "a=\"open", "a=\"\\", "a=:AA", "a=1,", "a=1 b=2",
                           "a=1234567890123456", "a=?2"))
        g_assert_null(field_parse_dictionary("h", text, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/signature/published-vector", test_published_vector);
    g_test_add_func("/signature/each-part-is-covered", test_each_part_is_covered);
    g_test_add_func("/field/canonical", test_fields_become_canonical);
    g_test_add_func("/field/malformed", test_malformed_fields);
    return g_test_run();
}
