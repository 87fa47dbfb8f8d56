/* Images that clients send as archives. The store holds each one's documents and layers as blobs. */
#pragma once

#include "server/sources/access.h"
#include "server/sources/image.h"

/* Takes an OCI or a `docker save` archive apart. Gives its "image", which is "sha256:" and its digest, and its "name"
 * where it has one. The caller owns the result. */
json_t *pushed_import(const Visit *visit, int fd, GError **error);

/* As image_read(), for such a digest. */
Image *pushed_read(const Visit *visit, const char *digest, const char *machine, GError **error);
