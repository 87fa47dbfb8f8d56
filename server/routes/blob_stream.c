#include "server/routes/blob_stream.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/content/batch.h"
#include "common/net/compression_choice.h"
#include "common/net/zstd_stream.h"

#include <string.h>
#include <unistd.h>

/* How far ahead of the socket blobs are fetched from the bucket. */
#define BLOBS_AHEAD 256
#define BYTES_AHEAD (64 * MIB)
/* Other daemons do not see this one's pins, but they see uses. */
#define USE_INTERVAL (10 * G_TIME_SPAN_SECOND)

typedef struct {
    const Storage *storage;
    char *namespace;
    struct MHD_Connection *connection;
    int64_t used_at;
    unsigned fetched; /* the blob from which the last fetch began */
    GPtrArray *digests;
    unsigned next;
    GString *header;
    int fd;
    int64_t remaining;
    bool checked;
    Compressor *compressor;
    CompressionChoice choice;
    GString *compressed; /* what the socket has not yet taken */
    bool ended;
} BlobStream;

static void blob_stream_free(void *data)
{
    BlobStream *stream = data;
    evictor_pin(stream->storage->evictor, stream->digests, -1);
    fd_close(&stream->fd);
    g_clear_pointer(&stream->compressor, compressor_free);
    g_string_free(stream->compressed, true);
    g_string_free(stream->header, true);
    g_ptr_array_unref(stream->digests);
    g_free(stream->namespace);
    g_free(stream);
}

static bool fetch_ahead(BlobStream *stream, GError **error)
{
    if (g_get_monotonic_time() > stream->used_at + USE_INTERVAL) {
        storage_require(stream->storage, stream->namespace, stream->digests, NULL);
        stream->used_at = g_get_monotonic_time();
    }
    stream->fetched = stream->next;
    return copies_fetch(stream->storage->copies, stream->namespace, (Words)stream->digests->pdata + stream->next,
                        MIN(stream->digests->len - stream->next, BLOBS_AHEAD), BYTES_AHEAD, error);
}

static void suspend(void *data)
{
    MHD_suspend_connection(((BlobStream *)data)->connection);
}

static void fetch_and_resume(void *data)
{
    BlobStream *stream = data;
    fetch_ahead(stream, NULL);
    MHD_resume_connection(stream->connection);
}

static bool must_fetch(const BlobStream *stream)
{
    Digest digest;
    return stream->storage->copies && stream->fetched != stream->next &&
           digest_parse(stream->digests->pdata[stream->next], &digest) &&
           store_size(stream->storage->store, &digest) < 0;
}

static bool blob_stream_advance(BlobStream *stream)
{
    Digest digest;
    struct stat status;
    digest_parse(stream->digests->pdata[stream->next++], &digest);
    fd_close(&stream->fd);
    stream->fd = stream->checked ? store_open_checked(stream->storage->store, stream->storage->memo, &digest)
                                 : store_open_blob(stream->storage->store, &digest, NULL);
    if (stream->fd < 0 || fstat(stream->fd, &status) < 0)
        return false;
    stream->remaining = status.st_size;
    batch_append_header(stream->header, &digest, status.st_size);
    return true;
}

static ssize_t blob_stream_read(void *data, uint64_t position G_GNUC_UNUSED, char *buffer, size_t room)
{
    BlobStream *stream = data;
    size_t filled = 0;
    while (filled < room) {
        if (stream->header->len > 0) {
            size_t piece = MIN(stream->header->len, room - filled);
            memcpy(buffer + filled, stream->header->str, piece);
            g_string_erase(stream->header, 0, (gssize)piece);
            filled += piece;
        } else if (stream->remaining > 0) {
            ssize_t got = read(stream->fd, buffer + filled, MIN((size_t)stream->remaining, room - filled));
            if (got <= 0)
                return MHD_CONTENT_READER_END_WITH_ERROR;
            stream->remaining -= got;
            filled += (size_t)got;
        } else if (stream->next == stream->digests->len) {
            break;
        } else if (must_fetch(stream)) {
            bool goes_on = filled || copies_later(stream->storage->copies, suspend, fetch_and_resume, stream);
            return goes_on ? (ssize_t)filled : MHD_CONTENT_READER_END_WITH_ERROR;
        } else if (!blob_stream_advance(stream)) {
            return MHD_CONTENT_READER_END_WITH_ERROR;
        }
    }
    return filled ? (ssize_t)filled : MHD_CONTENT_READER_END_OF_STREAM;
}

static ssize_t blob_stream_read_compressed(void *data, uint64_t position, char *buffer, size_t room)
{
    BlobStream *stream = data;
    if (stream->compressed->len == 0 && !stream->ended) {
        ssize_t got = blob_stream_read(stream, position, buffer, room);
        if (got == 0 || got == MHD_CONTENT_READER_END_WITH_ERROR)
            return got;
        stream->ended = got == MHD_CONTENT_READER_END_OF_STREAM;
        int64_t from = g_get_monotonic_time();
        compressor_add(stream->compressor, buffer, stream->ended ? 0 : (size_t)got, stream->ended, stream->compressed);
        int64_t now = g_get_monotonic_time();
        if (!stream->ended && compression_choice_note(&stream->choice, got, from, now - from, now))
            compressor_set_plain(stream->compressor, stream->choice.plain, stream->compressed);
    }
    size_t piece = MIN(stream->compressed->len, room);
    memcpy(buffer, stream->compressed->str, piece);
    g_string_erase(stream->compressed, 0, (gssize)piece);
    return piece ? (ssize_t)piece : MHD_CONTENT_READER_END_OF_STREAM;
}

/* Takes over `namespace` and `digests`. */
static BlobStream *blob_stream_new(const Request *request, char *namespace, GPtrArray *digests)
{
    BlobStream *stream = g_new(BlobStream, 1);
    *stream = (BlobStream){request->storage,
                           namespace,
                           request->connection,
                           g_get_monotonic_time(),
                           .digests = digests,
                           .header = g_string_new(NULL),
                           .fd = -1,
                           .choice = {16 * MIB},
                           .compressed = g_string_new(NULL)};
    evictor_pin(stream->storage->evictor, digests, 1);
    return stream;
}

/* Says whether the reply is the stream, and not a problem. */
static bool reply_stream(Request *request, BlobStream *stream)
{
    /* Until the reply has begun, a fault of the bucket can still be told. Asking again shows a lost blob as absent. */
    g_autoptr(GError) error = NULL;
    if (stream->storage->copies && !fetch_ahead(stream, &error)) {
        error->code = error_is(error, FARM_ERROR_INCOMPLETE) ? FARM_ERROR_UNREACHABLE : error->code;
        reply_problem(request, error);
        blob_stream_free(stream);
        return false;
    }
    return reply_with(
        request, MHD_HTTP_OK, BATCH_MEDIA_TYPE,
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 64 * KIB,
                                          stream->compressor ? blob_stream_read_compressed : blob_stream_read, stream,
                                          blob_stream_free));
}

bool reply_chunks(Request *request, GPtrArray *digests, bool checked, bool compressed)
{
    BlobStream *stream = blob_stream_new(request, storage_cache_of(request->namespace), digests);
    stream->checked = checked;
    stream->compressor = compressed ? compressor_new() : NULL;
    if (reply_stream(request, stream) && compressed)
        reply_header(request, "Content-Encoding", "zstd");
    return true;
}

bool reply_blobs(Request *request, const json_t *head, GPtrArray *digests)
{
    BlobStream *stream = blob_stream_new(request, g_strdup(request->namespace), digests);
    g_autofree char *line = head ? json_canonical(head) : NULL;
    if (line)
        g_string_printf(stream->header, "%s\n", line);
    reply_stream(request, stream);
    return true;
}
