/* Git LFS: files that a commit holds as pointers. A pointer names its file by SHA-256, just as the farm does. */
#pragma once

#include "server/sources/mirror.h"

/* Whether `text` is a pointer, and to what. */
bool lfs_parse_pointer(const char *text, size_t length, Digest *digest, int64_t *size);

/* Puts the file in the farm's store, unless the namespace has it. `endpoint` is .lfsconfig's address, or NULL. */
bool lfs_fetch(const Mirror *mirror, const char *endpoint, const Digest *digest, int64_t size, GError **error);
