/* Ed25519 keys, as plain values. */
#pragma once

#include "common/base/error.h"

#include <sodium.h>

typedef struct {
    uint8_t bytes[crypto_sign_PUBLICKEYBYTES];
    char hex[2 * crypto_sign_PUBLICKEYBYTES + 1];
} PublicKey;

typedef struct {
    PublicKey public_key;
    uint8_t secret[crypto_sign_SECRETKEYBYTES];
} KeyPair;

/* These take hex, or NULL, and say whether it was a key. */
bool key_parse_public(const char *hex, PublicKey *key);
bool key_parse_seed(const char *hex, KeyPair *pair);

KeyPair key_generate(void);

/* Reads the seed in `path`, or makes one there if the file is missing. */
bool key_load_or_create(const char *path, KeyPair *pair, GError **error);

/* The caller owns these strings. A signature is in base64. */
char *key_seed_hex(const KeyPair *pair);
char *key_public_pem(const PublicKey *key);
char *key_sign(const KeyPair *pair, const GString *message);

bool key_verify(const PublicKey *key, const GString *message, const char *signature);
