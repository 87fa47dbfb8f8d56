/* A file that is hashed while it is written, and appears under its name all at once or not at all.
 *
 * Each belongs to one thread at a time, and borrows `folder`. Freeing one that was not committed removes it.
 */
#pragma once

#include "common/content/digest.h"

#include <sys/types.h>

typedef struct TempFile TempFile;

/* The umask applies to `mode`. */
TempFile *temp_file_new(int folder, mode_t mode, GError **error);
/* One that even a killed process does not leave behind, where the file system allows that. */
TempFile *temp_file_new_unnamed(int folder, mode_t mode, GError **error);
bool temp_file_write(TempFile *temp, const void *data, size_t size, GError **error);
int temp_file_fd(const TempFile *temp);
int64_t temp_file_size(const TempFile *temp);
/* Covers what went through temp_file_write(), which must not be called afterwards. */
const Digest *temp_file_digest(TempFile *temp);
/* `to` must be on the same file system. */
bool temp_file_commit(TempFile *temp, int to, const char *name, GError **error);
void temp_file_free(TempFile *temp);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TempFile, temp_file_free)

/* Replaces a private file in one step, without waiting for the disk: for what is remembered only to save time. */
bool temp_file_replace(const char *path, const void *data, size_t size);
