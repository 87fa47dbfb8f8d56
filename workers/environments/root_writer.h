/* Writes archives into the folder that becomes an environment's root.
 *
 * Their contents are untrusted. The kernel resolves each path as if that folder were "/", so no name, link or whiteout
 * leads out of it. All files become readable by all, and none keeps an owner or a set-id bit. Any thread may call
 * these. Paths are relative to the root.
 */
#pragma once

#include "common/base/latch.h"
#include "common/content/archive_reader.h"

#include <stdatomic.h>
#include <sys/stat.h>

typedef struct {
    int fd;
    int64_t limit;
    const Latch *cancel;
    _Atomic int64_t bytes; /* written so far, with a block for each entry */
} RootWriter;

bool root_has(int root, const char *path);
/* The folder that holds `path`, made if need be; or -1. */
int root_open_parent(RootWriter *writer, const char *path, GError **error);

/* Each of these replaces what is at `path`. */
int root_create(RootWriter *writer, const char *path, mode_t mode, GError **error);
bool root_write(RootWriter *writer, const char *path, const char *text, size_t size, mode_t mode, GError **error);
bool root_link(RootWriter *writer, const char *path, const char *target, GError **error);
bool root_hard_link(RootWriter *writer, const char *path, const char *original, GError **error);
bool root_make_folder(RootWriter *writer, const char *path, GError **error);

/* Copies the current entry into `fd`, from root_create(), with its time. */
bool root_fill(RootWriter *writer, int fd, Reader *reader, struct archive_entry *entry, GError **error);
