/* What a save is made of: the listing of some paths, and where each of its chunks can be read. */
#pragma once

#include "common/digest_memo.h"
#include "common/text.h"

typedef struct {
    Digest digest;
    const char *path; /* NULL for the listing */
    int64_t offset;
    size_t size;
} Piece;

typedef struct {
    GString *listing;
    Digest digest;         /* of the listing */
    GPtrArray *pieces;     /* of Piece, each once; the listing is the last */
    GHashTable *by_digest; /* the same */
    GStringChunk *paths;
    int64_t files, size, footprint;
} Inventory;

/* `paths` are as walk_relative() gives them. Reads only the files that `memo` does not know. The caller owns the
 * result.
 */
Inventory *inventory_take(int root, Words paths, DigestMemo *memo, GError **error);
void inventory_free(Inventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inventory, inventory_free)
