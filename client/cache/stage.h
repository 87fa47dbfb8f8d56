/* The files of a restore, put together in a private folder before any of them takes its place.
 *
 * Chunks may come in any order, and each goes straight to wherever it belongs. What a cut restore left in the folder is
 * checked and kept. One thread adds all the files; after that, any may call the rest. Arguments are borrowed.
 */
#pragma once

#include "client/cache/chunker.h"

typedef struct Stage Stage;

/* Makes its folder in `parent`. The caller owns the result. */
Stage *stage_open(int parent, GError **error);
bool stage_add(Stage *stage, const Listed *file, GError **error);

bool stage_lacks(const Stage *stage, const char *digest);
/* The caller has checked the chunk's digest. One that is not lacking is ignored. */
bool stage_fill(Stage *stage, const Chunk *chunk, GError **error);

/* Once nothing is lacking, gives a file `mode` and its time, and puts it in `parent` in one step. Sets `*inode`. */
bool stage_deliver(Stage *stage, const Listed *file, mode_t mode, int parent, ino_t *inode, GError **error);

/* Whether a call has failed for a fault of the stage's own folder, which may be full or gone. */
bool stage_has_failed(const Stage *stage);

void stage_free(Stage *stage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stage, stage_free)
