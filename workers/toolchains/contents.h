/* One digest for the contents of many files. Each file is read once, and then remembered by its inode and ctime.
 *
 * A Contents belongs to one thread.
 */
#pragma once

#include "common/base/latch.h"
#include "common/content/digest_memo.h"

typedef struct {
    DigestMemo *memo;
    const Latch *cancel;
    bool is_urgent; /* give up where there is much to read */
} ReadOptions;

/* A memo that outlasts the worker's `state` and serves all workers of this user on this machine. The caller owns it. */
DigestMemo *contents_open_memo(const char *state);

typedef struct Contents Contents;

/* Borrows `options`. The caller owns the result. */
Contents *contents_new(const ReadOptions *options);
void contents_free(Contents *contents);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Contents, contents_free)

/* `status` is of the regular file at `path`. `trust_ctime` is false where a write may leave its ctime alone. */
void contents_add(Contents *contents, const char *path, const struct stat *status, bool trust_ctime);

/* Reads the files that are new, and says whether it did. A file that was not read makes `digest` one that never comes
 * again. `root` is for the log. Call once. */
bool contents_finish(Contents *contents, const char *root, Digest *digest);
