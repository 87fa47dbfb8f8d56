/* A folder as a tree: what it holds now, less what git would ignore. */
#pragma once

#include "common/content/digest_memo.h"
#include "common/content/tree.h"
#include "common/net/transfer.h"

typedef struct {
    Digest root;
    GPtrArray *listing; /* as from tree_list(), but in no particular order */
    Upload *upload;     /* every blob of the tree */
    int folder;
    GPtrArray *folders; /* these two hold what the listing points to */
    GStringChunk *strings;
} Snapshot;

/* Leaves out the files and folders in `left_out`, wherever they lie, accelfarm's own folders, the files that this
 * process's output goes to, and whatever vanishes meanwhile. Unless `since` is 0, the upload holds a copy of each file
 * that has changed after that time, as from g_get_real_time(). The caller owns the result. */
Snapshot *snapshot_take(const char *folder, Words left_out, int64_t since, DigestMemo *memo, GError **error);
void snapshot_free(Snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_free)
