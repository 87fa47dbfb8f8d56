/* Git LFS: files that a commit holds as pointers. A pointer names its file by SHA-256, just as the farm does. */
#pragma once

#include "server/sources/mirror.h"

typedef struct {
    Digest digest;
    int64_t size;
    char *path; /* for messages */
} LargeFile;

/* Whether `text` is a pointer, and to what. */
bool lfs_parse_pointer(const char *text, size_t length, Digest *digest, int64_t *size);

/* Grants the namespace each of `files`, an array of LargeFile, as it arrives. So after a failure, the next call asks
 * only for the rest. `endpoint` is .lfsconfig's address, or NULL. */
bool lfs_fetch(const Mirror *mirror, const char *endpoint, const GArray *files, GError **error);
