/* What a save is made of: the archive index of some paths, and where each of its chunks can be read.
 *
 * Files may change meanwhile. One that vanishes, or never holds still, is left out with a warning.
 */
#pragma once

#include "client/cache/chunker.h"
#include "common/base/text.h"

typedef struct {
    Digest digest;
    const char *path; /* NULL for the index */
    int64_t offset;
    size_t size;
    bool is_missing; /* on the farm; the caller's to set */
} Piece;

typedef struct {
    GString *index;
    Digest digest;         /* of the index */
    GPtrArray *pieces;     /* of Piece, each once; the index is the last */
    GHashTable *by_digest; /* the same */
    int64_t files, size, footprint;

    /* Private. */
    const Root *root;
    Chunker chunker;
    GArray *items;
    GStringChunk *strings;
} SavePlan;

/* `paths` are as walk_relative() gives them. Reads only the files that `memo` does not know. Borrows `root` and `memo`.
 * The caller owns the result. */
SavePlan *save_plan_take(const Root *root, Words paths, DigestMemo *memo, GError **error);

/* Reads the files in `changed`, a set of Piece.path pointers, again, and replaces the index and all pieces. A file
 * that is named too often is left out, so a caller that repeats this comes to an end. */
bool save_plan_refresh(SavePlan *plan, GHashTable *changed, GError **error);

void save_plan_free(SavePlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SavePlan, save_plan_free)
