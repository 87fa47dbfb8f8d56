/* Cuts files where their contents say, so that an insertion changes only the chunks around it.
 *
 * Every client must cut alike, or they share no chunks. Threads may share a Chunker.
 */
#pragma once

#include "client/cache/root.h"
#include "common/content/archive_index.h"

typedef struct {
    Digest digest;
    int64_t offset;
    size_t size;
    const uint8_t *data; /* lasts for the visit; NULL for a hole */
} Chunk;

typedef bool ChunkVisit(const Chunk *chunk, void *context, GError **error);

typedef struct {
    DigestMemo *memo;
    uint64_t gear[256];
} Chunker;

/* Borrows `memo`. */
Chunker chunker_for(DigestMemo *memo);
/* Visits each chunk and hole of `fd` in turn, up to the size in `status`. `name` is for the error. */
bool chunker_cut(const Chunker *chunker, int fd, const struct stat *status, const char *name, ChunkVisit *visit,
                 void *context, GError **error);
/* These give the chunks of a regular file, as an array of FilePart that the caller owns. The first gives NULL unless a
 * file with that status is remembered. The second reads `path` and sets `*status`. It takes a growing file as far as it
 * went then, and fails with FARM_ERROR_NOT_FOUND if there is no file, or FARM_ERROR_CONFLICT if it keeps changing. */
GArray *chunker_recall(const Chunker *chunker, const struct stat *status);
GArray *chunker_read(const Chunker *chunker, const Root *root, const char *path, struct stat *status, GError **error);

/* For such arrays, of which `others` may be NULL. */
bool chunker_parts_equal(const GArray *parts, const GArray *others);
