/* Writes archives into the folder that becomes an environment's root.
 *
 * Their contents are untrusted. The kernel resolves each path as if that folder were "/", so no name, link or whiteout
 * leads out of it. All files become readable by all, and none keeps an owner or a set-id bit. Any thread may call
 * these; a Reader belongs to one. Paths are relative to the root.
 */
#pragma once

#include "common/base/latch.h"
#include "common/base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdatomic.h>
#include <sys/stat.h>

typedef struct {
    int fd;
    int64_t limit;
    const Latch *cancel;
    _Atomic int64_t bytes; /* written so far, with a block for each entry */
} RootWriter;

typedef struct archive Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, archive_read_free)

/* For tar, plain or compressed, and zip. The caller opens it. */
Reader *reader_new(void);
/* Calls `visit` with each entry and its path, which is "" for the top. Fails on a path with "..". */
typedef bool (*EntryVisit)(Reader *reader, struct archive_entry *entry, const char *path, void *context,
                           GError **error);
bool reader_visit(Reader *reader, EntryVisit visit, void *context, GError **error);
/* All of the current entry. The caller owns it. */
GBytes *reader_take(Reader *reader, int64_t limit, GError **error);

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
