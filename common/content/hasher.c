/* libcrypto's SHA-256 uses the CPU's instructions for it. Its low-level calls skip the 2.5 ms that EVP takes to start.
 */
#define OPENSSL_API_COMPAT 0x10100000L

#include "common/content/digest.h"

#include <openssl/sha.h>

struct Hasher {
    SHA256_CTX state;
};

Hasher *hasher_new(void)
{
    Hasher *hasher = g_new(Hasher, 1);
    SHA256_Init(&hasher->state);
    return hasher;
}

void hasher_add(Hasher *hasher, const void *data, size_t size)
{
    SHA256_Update(&hasher->state, data, size);
}

Digest hasher_finish(Hasher *hasher)
{
    uint8_t raw[DIGEST_BYTES];
    SHA256_Final(raw, &hasher->state);
    return digest_from_raw(raw);
}

void hasher_free(Hasher *hasher)
{
    g_free(hasher);
}
