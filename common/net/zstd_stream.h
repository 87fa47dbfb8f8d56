/* zstd for bodies on the wire. A Compressor or a Decompressor belongs to one thread at a time. The caller owns each.
 */
#pragma once

#include "common/content/batch.h"

typedef struct ZSTD_CCtx_s Compressor;

Compressor *compressor_new(void);
/* Appends to `out` all that `data` comes to, which is never nothing. `last` ends the stream, and another may follow. */
void compressor_add(Compressor *compressor, const void *data, size_t size, bool last, GString *out);
/* Ends the frame. With `plain`, the following ones take next to no time and save next to nothing. */
void compressor_set_plain(Compressor *compressor, bool plain, GString *out);
void compressor_free(Compressor *compressor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Compressor, compressor_free)

typedef struct Decompressor Decompressor;

/* Feeds `reader`, which it borrows, and fails once that would be more than `limit` bytes. */
Decompressor *decompressor_new(BatchReader *reader, int64_t limit);
bool decompressor_feed(Decompressor *decompressor, const void *data, size_t size, GError **error);
void decompressor_free(Decompressor *decompressor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Decompressor, decompressor_free)
