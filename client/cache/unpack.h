/* Writes the items of a listing below a folder. It follows no link, and each file appears whole or not at all.
 *
 * The items come from whoever saved them, so nothing in them is trusted. Arguments are borrowed.
 */
#pragma once

#include "client/cache/stage.h"

typedef struct Unpacker Unpacker;

/* Changes nothing below `root`. It refuses items that cannot be written, adds to `stage` the files that differ from
 * what is there, and fills in what their earlier versions share with them. The caller owns the result. */
Unpacker *unpacker_plan(int root, const GArray *items, Stage *stage, DigestMemo *memo, GError **error);

/* The stage must lack nothing. */
bool unpacker_write(const Unpacker *unpacker, GError **error);

void unpacker_free(Unpacker *unpacker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Unpacker, unpacker_free)
