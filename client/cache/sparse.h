/* Files with holes. Any thread may call these. `name` is for the error. */
#pragma once

#include "common/base/fs.h"

typedef struct {
    int64_t start, end;
} Hole;

/* The first hole of `least` bytes or more from `from` on, in a file with that status. Where there is none, an empty one
 * at the file's end. */
Hole sparse_find_hole(int fd, const struct stat *status, int64_t from, int64_t least);

/* Writes into a hole, and leaves it one wherever a block is all zeros. */
bool sparse_write(int fd, const uint8_t *data, size_t size, int64_t offset, const char *name, GError **error);

/* Writes the zeros too. */
bool sparse_write_all(int fd, const uint8_t *data, size_t size, int64_t offset, const char *name, GError **error);

/* Copies a file with its holes into an empty one. */
bool sparse_copy(int from, int to, const char *name, GError **error);
