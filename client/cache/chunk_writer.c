#include "client/cache/chunk_writer.h"

#include "common/base/parallel_for.h"

#include <string.h>

/* Waking a thread for each small chunk would cost more than writing it. */
#define ENOUGH_BYTES (512 * KIB)
#define ENOUGH_CHUNKS 64

typedef struct {
    Chunk chunks[ENOUGH_CHUNKS];
    unsigned count; /* of those that are whole */
    size_t used;
    GError *error;
    uint8_t data[ENOUGH_BYTES + MAX_CHUNK_SIZE];
} Parcel;

struct ChunkWriter {
    RestoreFiles *files;
    GThreadPool *threads;
    GAsyncQueue *empty; /* of Parcel */
    Parcel *parcel;     /* being filled */
};

static bool write_chunk(RestoreFiles *files, const Chunk *chunk, GError **error)
{
    if (!g_str_equal(digest_of(chunk->data, chunk->size).hex, chunk->digest.hex))
        return fail(error, FARM_ERROR_CORRUPT, "chunk %s arrived damaged", chunk->digest.hex);
    return restore_files_fill(files, chunk, error);
}

static void write_parcel(void *data, void *context)
{
    ChunkWriter *writer = context;
    Parcel *parcel = data;
    for (unsigned i = 0; i < parcel->count && !parcel->error; i++)
        write_chunk(writer->files, &parcel->chunks[i], &parcel->error);
    parcel->count = 0;
    parcel->used = 0;
    g_async_queue_push(writer->empty, parcel);
}

ChunkWriter *chunk_writer_begin(RestoreFiles *files)
{
    ChunkWriter *writer = g_new(ChunkWriter, 1);
    *writer = (ChunkWriter){files, g_thread_pool_new(write_parcel, writer, (int)parallel_for_threads(), true, NULL),
                            g_async_queue_new(), g_new0(Parcel, 1)};
    for (unsigned i = 0; i <= parallel_for_threads(); i++)
        g_async_queue_push(writer->empty, g_new0(Parcel, 1));
    return writer;
}

static bool begin_chunk(void *context, const Digest *digest, int64_t size, GError **error)
{
    Parcel *parcel = ((ChunkWriter *)context)->parcel;
    if (size > MAX_CHUNK_SIZE)
        return fail(error, FARM_ERROR_FORBIDDEN, "refusing an entry with a chunk of more than 2 MiB");
    parcel->chunks[parcel->count] = (Chunk){*digest, .size = (size_t)size, .data = parcel->data + parcel->used};
    return true;
}

static bool add_to_chunk(void *context, const void *data, size_t size, GError **error G_GNUC_UNUSED)
{
    Parcel *parcel = ((ChunkWriter *)context)->parcel;
    memcpy(parcel->data + parcel->used, data, size);
    parcel->used += size;
    return true;
}

static bool end_chunk(void *context, GError **error)
{
    ChunkWriter *writer = context;
    if (++writer->parcel->count < ENOUGH_CHUNKS && writer->parcel->used < ENOUGH_BYTES)
        return true;
    g_thread_pool_push(writer->threads, writer->parcel, NULL);
    writer->parcel = g_async_queue_pop(writer->empty);
    const GError *cause = writer->parcel->error;
    return !cause || fail(error, error_code(cause), "%s", cause->message);
}

BatchReader *chunk_writer_reader(ChunkWriter *writer)
{
    static const BatchSink sink = {begin_chunk, add_to_chunk, end_chunk};
    return batch_reader_new_for(&sink, writer);
}

bool chunk_writer_end(ChunkWriter *writer, GError **error)
{
    write_parcel(writer->parcel, writer);
    g_thread_pool_free(writer->threads, false, true);
    g_autoptr(GError) first = NULL;
    for (Parcel *parcel; (parcel = g_async_queue_try_pop(writer->empty)); g_free(parcel)) {
        g_autoptr(GError) cause = parcel->error;
        if (!first)
            first = g_steal_pointer(&cause);
    }
    g_async_queue_unref(writer->empty);
    g_free(writer);
    return !first || fail_with(error, &first);
}
