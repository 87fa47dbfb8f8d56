#include "common/attest/key.h"

#include "common/base/fs.h"
#include "common/base/text.h"

#include <string.h>

static KeyPair from_seed(const uint8_t *seed)
{
    KeyPair pair;
    PublicKey *key = &pair.public_key;
    crypto_sign_seed_keypair(key->bytes, pair.secret, seed);
    sodium_bin2hex(key->hex, sizeof key->hex, key->bytes, sizeof key->bytes);
    return pair;
}

bool key_parse_public(const char *hex, PublicKey *key)
{
    return text_unhex(hex, key->bytes, sizeof key->bytes) &&
           sodium_bin2hex(key->hex, sizeof key->hex, key->bytes, sizeof key->bytes);
}

bool key_parse_seed(const char *hex, KeyPair *pair)
{
    uint8_t seed[crypto_sign_SEEDBYTES];
    if (!text_unhex(hex, seed, sizeof seed))
        return false;
    *pair = from_seed(seed);
    return true;
}

KeyPair key_generate(void)
{
    uint8_t seed[crypto_sign_SEEDBYTES];
    randombytes_buf(seed, sizeof seed);
    return from_seed(seed);
}

bool key_load_or_create(const char *path, KeyPair *pair, GError **error)
{
    g_autofree char *seed = NULL;
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return g_file_get_contents(path, &seed, NULL, error) &&
               (key_parse_seed(g_strstrip(seed), pair) ||
                fail(error, FARM_ERROR_INVALID, "'%s' does not hold a key of 64 hex digits; restore it from a backup",
                     path));
    *pair = key_generate();
    seed = key_seed_hex(pair);
    return fs_write_secret(path, seed, error);
}

char *key_seed_hex(const KeyPair *pair)
{
    uint8_t seed[crypto_sign_SEEDBYTES];
    crypto_sign_ed25519_sk_to_seed(seed, pair->secret);
    return text_hex(seed, sizeof seed);
}

char *key_public_pem(const PublicKey *key)
{
    /* The fixed start of an Ed25519 SubjectPublicKeyInfo, from RFC 8410. */
    uint8_t der[12 + sizeof key->bytes] = {0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00};
    memcpy(der + 12, key->bytes, sizeof key->bytes);
    g_autofree char *encoded = g_base64_encode(der, sizeof der);
    return g_strdup_printf("-----BEGIN PUBLIC KEY-----\n%s\n-----END PUBLIC KEY-----\n", encoded);
}

char *key_sign(const KeyPair *pair, const GString *message)
{
    uint8_t signature[crypto_sign_BYTES];
    crypto_sign_detached(signature, NULL, (const uint8_t *)message->str, message->len, pair->secret);
    return g_base64_encode(signature, sizeof signature);
}

bool key_verify(const PublicKey *key, const GString *message, const char *signature)
{
    size_t size = 0;
    g_autofree uint8_t *raw = signature ? g_base64_decode(signature, &size) : NULL;
    return size == crypto_sign_BYTES &&
           crypto_sign_verify_detached(raw, (const uint8_t *)message->str, message->len, key->bytes) == 0;
}
