/* libcrypto's SHA-256 uses the CPU's instructions for it. Its low-level calls skip the 2.5 ms of starting EVP. */
#define OPENSSL_API_COMPAT 0x10100000L

#include "common/content/digest.h"

#include <openssl/sha.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

struct Hasher {
    SHA256_CTX state;
};

bool digest_parse(const char *hex, Digest *digest)
{
    if (!hex || strspn(hex, "0123456789abcdef") != DIGEST_LENGTH || hex[DIGEST_LENGTH])
        return false;
    memcpy(digest->hex, hex, sizeof digest->hex);
    return true;
}

bool digest_equal(const Digest *a, const Digest *b)
{
    return strcmp(a->hex, b->hex) == 0;
}

Digest digest_from_raw(const uint8_t raw[DIGEST_BYTES])
{
    Digest digest;
    sodium_bin2hex(digest.hex, sizeof digest.hex, raw, DIGEST_BYTES);
    return digest;
}

Digest digest_of(const void *data, size_t size)
{
    g_autoptr(Hasher) hasher = hasher_new();
    hasher_add(hasher, data, size);
    return hasher_finish(hasher);
}

bool digest_of_fd(int fd, const char *name, Digest *digest, GError **error)
{
    g_autoptr(Hasher) hasher = hasher_new();
    char buffer[65536];
    ssize_t got;
    for (off_t at = 0; (got = pread(fd, buffer, sizeof buffer, at)) > 0; at += got)
        hasher_add(hasher, buffer, (size_t)got);
    if (got < 0)
        return fail_errno(error, "cannot read '%s'", name);
    *digest = hasher_finish(hasher);
    return true;
}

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

void hasher_add_text(Hasher *hasher, const char *text)
{
    hasher_add(hasher, text, strlen(text) + 1);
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

bool json_digest(const json_t *object, const char *key, Digest *digest, GError **error)
{
    return digest_parse(json_text(object, key), digest) ||
           fail(error, FARM_ERROR_INVALID, "'%s' must be a SHA-256 digest in lower-case hex", key);
}

Digest json_canonical_digest(const json_t *value)
{
    g_autofree char *text = json_canonical(value);
    return digest_of(text, strlen(text));
}
