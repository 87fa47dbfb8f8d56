/* Writes the items of an index below a root. Each file appears whole or not at all.
 *
 * The items come from whoever saved them, so nothing in them is trusted. Arguments are borrowed.
 */
#pragma once

#include "client/cache/restore_files.h"

typedef struct Unpacker Unpacker;

/* Changes nothing below `root`. It refuses items that cannot be written, adds to `files` the files that differ from
 * what is there, and fills in what their earlier versions share with them. The caller owns the result. */
Unpacker *unpacker_plan(const Root *root, const GArray *items, RestoreFiles *files, DigestMemo *memo, GError **error);

/* `files` must lack nothing. */
bool unpacker_write(const Unpacker *unpacker, GError **error);

/* Gives the folders their modes and times, once nothing more is made or removed in them. `files` may be gone. */
void unpacker_finish(const Unpacker *unpacker);

void unpacker_free(Unpacker *unpacker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Unpacker, unpacker_free)
