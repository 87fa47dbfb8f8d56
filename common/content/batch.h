/* Many blobs in one body. Each is a line "DIGEST SIZE\n" followed by that many bytes.
 *
 * A reader takes such a body in pieces of any size. It belongs to one thread.
 */
#pragma once

#include "common/base/json.h"
#include "common/content/store.h"

#define BATCH_MEDIA_TYPE "application/vnd.accelfarm.blobs"

void batch_append_header(GString *body, const Digest *digest, int64_t size);

/* The digests that a whole batch claims, unchecked, as a text list that the caller owns. */
GPtrArray *batch_digests(GBytes *batch);

/* A body may also be a line of JSON, with a batch after it. batch_join() takes NULL for no batch. batch_split() sets
 * `*batch`, and gives the line. The caller owns all three. */
GBytes *batch_join(const json_t *line, const GString *batch);
GBytes *batch_split(GBytes *body, GBytes **batch);

typedef struct BatchReader BatchReader;

/* Where a reader's blobs go. Their digests are what the sender says, and the sink must check them.
 * A step that is NULL does nothing. */
typedef struct {
    bool (*begin)(void *context, const Digest *digest, int64_t size, GError **error);
    bool (*write)(void *context, const void *data, size_t size, GError **error);
    bool (*end)(void *context, GError **error);
} BatchSink;

/* These borrow their arguments, and the caller owns the result. The first checks each blob and puts it in `store`. */
BatchReader *batch_reader_new(Store *store);
BatchReader *batch_reader_new_for(const BatchSink *sink, void *context);
/* Raises the limit on how many blobs it takes. */
void batch_reader_allow(BatchReader *reader, unsigned most);
bool batch_reader_feed(BatchReader *reader, const void *data, size_t size, GError **error);
/* Fails if the body ended within a blob. */
bool batch_reader_finish(const BatchReader *reader, GError **error);
/* Feeds it a whole batch, and finishes. */
bool batch_reader_take(BatchReader *reader, GBytes *batch, GError **error);
/* The digests of the blobs that have ended, as a text list that the reader owns. */
const GPtrArray *batch_reader_stored(const BatchReader *reader);
void batch_reader_free(BatchReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BatchReader, batch_reader_free)
