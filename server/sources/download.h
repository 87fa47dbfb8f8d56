/* Files under --allow-url, as blobs of a namespace. These block, within the visit's deadline. */
#pragma once

#include "server/sources/access.h"

/* `url` is as from url_of_file(), and must be allowed. The server is not asked where it has sent a file with the digest
 * `expected` before, and the namespace still has that. Without `expected`, it always is. A file that the server lacks
 * is FARM_ERROR_NOT_FOUND. */
bool download_file(const Visit *visit, const char *url, const Digest *expected, Digest *digest, int64_t *size,
                   GError **error);

/* The tree that the archive at `url` unpacks to; see unpack.h. */
bool download_archive(const Visit *visit, const char *url, const Digest *expected, Digest *tree, GError **error);
