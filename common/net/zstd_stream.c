#include "common/net/zstd_stream.h"

#include <zstd.h>

/* The daemon compresses as it sends, and higher levels fall behind a fast network. */
#define LEVEL 1
/* Bounds the memory that a sender can make its peer take. */
#define MAX_WINDOW_LOG 23

struct Decompressor {
    ZSTD_DCtx *context;
    BatchReader *reader;
    int64_t room;
    char buffer[1 << 17];
};

Compressor *compressor_new(void)
{
    Compressor *compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, LEVEL);
    return compressor;
}

void compressor_add(Compressor *compressor, const void *data, size_t size, bool last, GString *out)
{
    ZSTD_inBuffer input = {data, size, 0};
    for (size_t pending = 1; pending > 0;) {
        size_t start = out->len;
        g_string_set_size(out, start + ZSTD_compressBound(size - input.pos) + pending);
        ZSTD_outBuffer output = {out->str, out->len, start};
        pending = ZSTD_compressStream2(compressor, &output, &input, last ? ZSTD_e_end : ZSTD_e_flush);
        if (ZSTD_isError(pending))
            g_error("cannot compress: %s", ZSTD_getErrorName(pending));
        g_string_truncate(out, output.pos);
    }
}

void compressor_set_plain(Compressor *compressor, bool plain, GString *out)
{
    compressor_add(compressor, "", 0, true, out);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, plain ? ZSTD_minCLevel() : LEVEL);
}

void compressor_free(Compressor *compressor)
{
    ZSTD_freeCCtx(compressor);
}

Decompressor *decompressor_new(BatchReader *reader, int64_t limit)
{
    Decompressor *decompressor = g_new(Decompressor, 1);
    decompressor->context = ZSTD_createDCtx();
    decompressor->reader = reader;
    decompressor->room = limit;
    ZSTD_DCtx_setParameter(decompressor->context, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
    return decompressor;
}

bool decompressor_feed(Decompressor *decompressor, const void *data, size_t size, GError **error)
{
    ZSTD_inBuffer input = {data, size, 0};
    for (bool full = false; full || input.pos < size;) {
        ZSTD_outBuffer output = {decompressor->buffer, sizeof decompressor->buffer, 0};
        size_t result = ZSTD_decompressStream(decompressor->context, &output, &input);
        if (ZSTD_isError(result))
            return fail(error, FARM_ERROR_CORRUPT, "a batch is not valid zstd: %s", ZSTD_getErrorName(result));
        decompressor->room -= (int64_t)output.pos;
        if (decompressor->room < 0)
            return fail(error, FARM_ERROR_TOO_LARGE, "a batch expands beyond its limit; send smaller ones");
        if (!batch_reader_feed(decompressor->reader, decompressor->buffer, output.pos, error))
            return false;
        full = output.pos == output.size;
    }
    return true;
}

void decompressor_free(Decompressor *decompressor)
{
    ZSTD_freeDCtx(decompressor->context);
    g_free(decompressor);
}
