/* Many blobs in one body. Each is a line "DIGEST SIZE\n" followed by that many bytes.
 *
 * A reader takes such a body in pieces of any size, checks each blob and puts it in a store. It belongs to one thread.
 */
#pragma once

#include "common/store.h"

#define BATCH_MEDIA_TYPE "application/vnd.accelfarm.blobs"

void batch_append_header(GString *body, const Digest *digest, int64_t size);

typedef struct BatchReader BatchReader;

/* Borrows `store`. The caller owns the result. */
BatchReader *batch_reader_new(Store *store);
/* Raises the limit on how many blobs it takes. */
void batch_reader_allow(BatchReader *reader, unsigned most);
bool batch_reader_feed(BatchReader *reader, const void *data, size_t size, GError **error);
/* Fails if the body ended within a blob. */
bool batch_reader_finish(const BatchReader *reader, GError **error);
/* The digests stored so far, as a text list that the reader owns. */
const GPtrArray *batch_reader_stored(const BatchReader *reader);
void batch_reader_free(BatchReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BatchReader, batch_reader_free)
