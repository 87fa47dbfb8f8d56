/* Remembers the digests of files, by inode, size and both of their times.
 *
 * The table is a sparse, bounded file that any number of threads and processes share without locks: each entry carries
 * a checksum, so a torn one is only a miss. Where the file cannot be written, every lookup reads the file asked about.
 */
#pragma once

#include "common/content/digest.h"

#include <fcntl.h>
#include <sys/stat.h>

typedef struct DigestMemo DigestMemo;

/* The table lives in `folder`, which is created if it is missing. The caller owns the result. */
DigestMemo *digest_memo_open(const char *folder);
void digest_memo_free(DigestMemo *memo);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DigestMemo, digest_memo_free)

/* `status` is what stat() just said of the regular file at `path`. */
bool digest_memo_get(DigestMemo *memo, int at, const char *path, const struct stat *status, Digest *digest,
                     GError **error);
/* The same for a name in a folder, which it does not follow if it has become a link. */
bool digest_memo_get_inside(DigestMemo *memo, int at, const char *name, const struct stat *status, Digest *digest,
                            GError **error);

/* For a caller that cuts files into parts, none of them empty. */
typedef struct {
    Digest digest;
    uint32_t size;
} FilePart;

bool digest_memo_find_part(DigestMemo *memo, const struct stat *status, int64_t offset, FilePart *part);
/* `parts`, an array of FilePart, is what the file held at the time `known_at`, when it had that status. */
void digest_memo_keep_parts(DigestMemo *memo, const struct stat *status, int64_t known_at, const GArray *parts);
/* For a file that the caller has written and dated back, so that a write shows in its mtime. The next command could
 * date it back again: call digest_memo_settle() before the process ends, after which that shows in its ctime. */
void digest_memo_keep_written(DigestMemo *memo, const struct stat *status, const GArray *parts);
void digest_memo_settle(const DigestMemo *memo);
