/* Writes the items of a listing below a folder. It follows no link, and each file appears whole or not at all.
 *
 * The items come from whoever saved them, so nothing in them is trusted. Arguments are borrowed.
 */
#pragma once

#include "common/digest_memo.h"
#include "common/listing.h"
#include "common/store.h"

typedef struct Unpacker Unpacker;

/* Changes nothing below `root`. It refuses items that cannot be written, and copies to `chunks` what an earlier version
 * of a file shares with the new one. The caller owns the result. */
Unpacker *unpacker_plan(int root, const GArray *items, Store *chunks, DigestMemo *memo, GError **error);

/* Whether a file that is still to be written holds this chunk. */
bool unpacker_needs(const Unpacker *unpacker, const char *digest);

/* The store must have each chunk that is needed. */
bool unpacker_write(const Unpacker *unpacker, GError **error);

void unpacker_free(Unpacker *unpacker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Unpacker, unpacker_free)
