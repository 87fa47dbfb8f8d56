/* Reads tar files, plain or compressed, and zip files, whose contents are untrusted.
 *
 * A Reader belongs to one thread. A fault of the archive's is FARM_ERROR_INVALID. The caller owns what is returned.
 */
#pragma once

#include "common/content/store.h"

#include <archive.h>
#include <archive_entry.h>

typedef struct archive Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, archive_read_free)

/* The caller opens the first. The second borrows `fd`, and leaves a failure to reader_visit(). */
Reader *reader_new(void);
Reader *reader_of_fd(int fd);

/* Calls `visit` with each entry and its normal path. */
typedef bool (*EntryVisit)(Reader *reader, struct archive_entry *entry, const char *path, void *context,
                           GError **error);
bool reader_visit(Reader *reader, EntryVisit visit, void *context, GError **error);

/* Without "." and needless slashes, and "" for the top. Fails on "..". */
char *reader_normal_path(const char *given, GError **error);

/* All of the current entry: in memory, or in a file of the store's that is not yet committed. */
GBytes *reader_take(Reader *reader, int64_t limit, GError **error);
TempFile *reader_take_file(Reader *reader, Store *store, int64_t limit, GError **error);

/* Records why libarchive has just failed, and returns false. */
bool reader_fail(Reader *reader, GError **error);
