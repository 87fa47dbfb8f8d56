/* Cuts files where their contents say, so that an insertion changes only the chunks around it.
 *
 * Every client must cut alike, or they share no chunks. A Chunker belongs to one thread. The caller owns it.
 */
#pragma once

#include "common/bounds.h"
#include "common/digest_memo.h"

#define MAX_CHUNK_SIZE (2 * MIB)

typedef struct {
    Digest digest;
    int64_t offset;
    size_t size;
    const uint8_t *data; /* lasts for the visit */
} Chunk;

typedef bool ChunkVisit(const Chunk *chunk, void *context, GError **error);

typedef struct Chunker Chunker;

/* Borrows `memo`. */
Chunker *chunker_new(DigestMemo *memo);
/* Visits each chunk of `fd` in turn. An empty file has none. `name` is for the error. */
bool chunker_cut(Chunker *chunker, int fd, const char *name, ChunkVisit *visit, void *context, GError **error);
/* The chunks of the regular file `path`, whose folder is `parent`, as an array of FilePart that the caller owns. The
 * file is read only if its `*status` is not one that is remembered; that is then brought up to date. */
GArray *chunker_list(Chunker *chunker, int parent, const char *path, struct stat *status, GError **error);
bool chunker_fail_changed(const char *path, GError **error);
void chunker_free(Chunker *chunker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Chunker, chunker_free)
