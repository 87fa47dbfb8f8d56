#include "common/content/batch.h"

#include "common/base/bounds.h"

#include <string.h>

struct BatchReader {
    const BatchSink *sink;
    void *context;
    GPtrArray *stored;
    unsigned most;
    char header[DIGEST_LENGTH + 24];
    size_t header_length;
    bool is_in_blob;
    Digest digest;
    guint64 remaining;

    /* For the sink that stores. */
    Store *store;
    TempFile *blob;
};

void batch_append_header(GString *body, const Digest *digest, int64_t size)
{
    g_string_append_printf(body, "%s %" G_GINT64_FORMAT "\n", digest->hex, size);
}

GBytes *batch_join(const json_t *line, const GString *batch)
{
    g_autofree char *text = json_canonical(line);
    GString *body = g_string_append_c(g_string_new(text), '\n');
    return g_string_free_to_bytes(batch ? g_string_append_len(body, batch->str, (gssize)batch->len) : body);
}

GBytes *batch_split(GBytes *body, GBytes **batch)
{
    size_t size;
    const char *data = g_bytes_get_data(body, &size), *end = size ? memchr(data, '\n', size) : NULL;
    size_t length = end ? (size_t)(end + 1 - data) : size;
    *batch = g_bytes_new_from_bytes(body, length, size - length);
    return g_bytes_new_from_bytes(body, 0, length);
}

bool batch_reader_take(BatchReader *reader, GBytes *batch, GError **error)
{
    return batch_reader_feed(reader, g_bytes_get_data(batch, NULL), g_bytes_get_size(batch), error) &&
           batch_reader_finish(reader, error);
}

BatchReader *batch_reader_new_for(const BatchSink *sink, void *context)
{
    BatchReader *reader = g_new(BatchReader, 1);
    *reader = (BatchReader){sink, context, text_list_new(), MAX_BATCH_BLOBS};
    return reader;
}

static bool begin_storing(void *context, const Digest *digest G_GNUC_UNUSED, int64_t size G_GNUC_UNUSED, GError **error)
{
    BatchReader *reader = context;
    reader->blob = store_begin(reader->store, error);
    return reader->blob;
}

static bool store_more(void *context, const void *data, size_t size, GError **error)
{
    return temp_file_write(((BatchReader *)context)->blob, data, size, error);
}

static bool end_storing(void *context, GError **error)
{
    BatchReader *reader = context;
    g_autoptr(TempFile) blob = g_steal_pointer(&reader->blob);
    return store_commit(reader->store, blob, &reader->digest, error);
}

BatchReader *batch_reader_new(Store *store)
{
    static const BatchSink storing = {begin_storing, store_more, end_storing};
    BatchReader *reader = batch_reader_new_for(&storing, NULL);
    reader->context = reader;
    reader->store = store;
    return reader;
}

void batch_reader_allow(BatchReader *reader, unsigned most)
{
    reader->most = MAX(reader->most, most);
}

static bool take_header_byte(BatchReader *reader, char byte, GError **error)
{
    if (byte != '\n' && reader->header_length < sizeof reader->header - 1) {
        reader->header[reader->header_length++] = byte;
        return true;
    }
    reader->header[reader->header_length] = '\0';
    reader->header_length = 0;
    g_auto(GStrv) fields = g_strsplit(reader->header, " ", 2);
    if (byte != '\n' || g_strv_length(fields) != 2 || !digest_parse(fields[0], &reader->digest) ||
        !g_ascii_string_to_unsigned(fields[1], 10, 0, MAX_BLOB_SIZE, &reader->remaining, NULL))
        return fail(error, FARM_ERROR_INVALID, "blob %u of a batch does not start with 'DIGEST SIZE'",
                    reader->stored->len + 1);
    if (reader->stored->len == reader->most)
        return fail(error, FARM_ERROR_TOO_LARGE, "a batch may hold at most %u blobs", reader->most);
    reader->is_in_blob = !reader->sink->begin ||
                         reader->sink->begin(reader->context, &reader->digest, (int64_t)reader->remaining, error);
    return reader->is_in_blob;
}

static bool end_blob(BatchReader *reader, GError **error)
{
    reader->is_in_blob = false;
    if (reader->sink->end && !reader->sink->end(reader->context, error))
        return false;
    g_ptr_array_add(reader->stored, g_strdup(reader->digest.hex));
    return true;
}

bool batch_reader_feed(BatchReader *reader, const void *data, size_t size, GError **error)
{
    const char *bytes = data;
    for (size_t at = 0; at < size;) {
        if (reader->is_in_blob) {
            size_t piece = MIN(reader->remaining, size - at);
            if (reader->sink->write && !reader->sink->write(reader->context, bytes + at, piece, error))
                return false;
            reader->remaining -= piece;
            at += piece;
        } else if (!take_header_byte(reader, bytes[at++], error)) {
            return false;
        }
        if (reader->is_in_blob && reader->remaining == 0 && !end_blob(reader, error))
            return false;
    }
    return true;
}

bool batch_reader_finish(const BatchReader *reader, GError **error)
{
    return (!reader->is_in_blob && reader->header_length == 0) ||
           fail(error, FARM_ERROR_INVALID, "a batch ends within a blob");
}

const GPtrArray *batch_reader_stored(const BatchReader *reader)
{
    return reader->stored;
}

GPtrArray *batch_digests(GBytes *batch)
{
    const BatchSink nowhere = {0};
    g_autoptr(BatchReader) reader = batch_reader_new_for(&nowhere, NULL);
    batch_reader_feed(reader, g_bytes_get_data(batch, NULL), g_bytes_get_size(batch), NULL);
    return g_ptr_array_ref(reader->stored);
}

void batch_reader_free(BatchReader *reader)
{
    g_clear_pointer(&reader->blob, temp_file_free);
    g_ptr_array_unref(reader->stored);
    g_free(reader);
}
