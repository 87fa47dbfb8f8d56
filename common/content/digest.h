/* SHA-256 digests, held as lower-case hex. A Hasher belongs to one thread; the rest is safe in any. */
#pragma once

#include "common/base/json.h"

#include <stdint.h>

#define DIGEST_BYTES 32
#define DIGEST_LENGTH 64

typedef struct {
    char hex[DIGEST_LENGTH + 1];
} Digest;

/* False unless `hex` is exactly a digest. It may be NULL. */
bool digest_parse(const char *hex, Digest *digest);
bool digest_equal(const Digest *a, const Digest *b);
Digest digest_from_raw(const uint8_t raw[DIGEST_BYTES]);
Digest digest_of(const void *data, size_t size);

/* Reads `fd` from its start, without moving its position. `name` is for the error. */
bool digest_of_fd(int fd, const char *name, Digest *digest, GError **error);

typedef struct Hasher Hasher;

Hasher *hasher_new(void);
void hasher_add(Hasher *hasher, const void *data, size_t size);
/* Adds `text` with its terminator, so that neighbouring strings cannot run together. */
void hasher_add_text(Hasher *hasher, const char *text);
/* Call once; only hasher_free() may follow. */
Digest hasher_finish(Hasher *hasher);
void hasher_free(Hasher *hasher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hasher, hasher_free)

/* False, with an error that names `key`, unless that member is a digest. */
bool json_digest(const json_t *object, const char *key, Digest *digest, GError **error);
/* Of json_canonical(). */
Digest json_canonical_digest(const json_t *value);
