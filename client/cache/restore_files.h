/* The files of a restore, put together in a private folder before any of them takes its place.
 *
 * Chunks may come in any order, and each goes straight to wherever it belongs. What a cut restore left in the folder is
 * checked and kept. One thread adds all the files; after that, any may call the rest. Arguments are borrowed.
 */
#pragma once

#include "client/cache/chunker.h"

typedef struct RestoreFiles RestoreFiles;

/* Makes its folder in `parent`. The caller owns the result. */
RestoreFiles *restore_files_open(int parent, GError **error);
bool restore_files_add(RestoreFiles *files, const ArchiveItem *file, GError **error);

bool restore_files_lacks(const RestoreFiles *files, const char *digest);
/* The caller has checked the chunk's digest. One that is not lacking is ignored. */
bool restore_files_fill(RestoreFiles *files, const Chunk *chunk, GError **error);

/* Once nothing is lacking, gives a file `mode` and its time, and puts it in `parent` in one step. Sets `*inode`. */
bool restore_files_deliver(RestoreFiles *files, const ArchiveItem *file, mode_t mode, int parent, ino_t *inode,
                           GError **error);

/* Whether a call has failed for a fault of its own folder, which may be full or gone. */
bool restore_files_has_failed(const RestoreFiles *files);

void restore_files_free(RestoreFiles *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RestoreFiles, restore_files_free)
