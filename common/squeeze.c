#include "common/squeeze.h"

#include <zstd.h>

/* The daemon compresses as it sends, and higher levels fall behind a fast network. */
#define LEVEL 1
/* Bounds the memory that a sender can make its peer take. */
#define MAX_WINDOW_LOG 23

struct Squeezer {
    ZSTD_CCtx *context;
};

struct Expander {
    ZSTD_DCtx *context;
    BatchReader *reader;
    int64_t room;
    char buffer[1 << 17];
};

Squeezer *squeezer_new(void)
{
    Squeezer *squeezer = g_new(Squeezer, 1);
    squeezer->context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(squeezer->context, ZSTD_c_compressionLevel, LEVEL);
    return squeezer;
}

void squeezer_add(Squeezer *squeezer, const void *data, size_t size, bool last, GString *out)
{
    ZSTD_inBuffer input = {data, size, 0};
    for (size_t pending = 1; pending > 0;) {
        size_t start = out->len;
        g_string_set_size(out, start + ZSTD_compressBound(size - input.pos) + pending);
        ZSTD_outBuffer output = {out->str, out->len, start};
        pending = ZSTD_compressStream2(squeezer->context, &output, &input, last ? ZSTD_e_end : ZSTD_e_flush);
        if (ZSTD_isError(pending))
            g_error("cannot compress: %s", ZSTD_getErrorName(pending));
        g_string_truncate(out, output.pos);
    }
}

void squeezer_set_plain(Squeezer *squeezer, bool plain, GString *out)
{
    squeezer_add(squeezer, "", 0, true, out);
    ZSTD_CCtx_setParameter(squeezer->context, ZSTD_c_compressionLevel, plain ? ZSTD_minCLevel() : LEVEL);
}

void squeezer_free(Squeezer *squeezer)
{
    ZSTD_freeCCtx(squeezer->context);
    g_free(squeezer);
}

Expander *expander_new(BatchReader *reader, int64_t limit)
{
    Expander *expander = g_new(Expander, 1);
    expander->context = ZSTD_createDCtx();
    expander->reader = reader;
    expander->room = limit;
    ZSTD_DCtx_setParameter(expander->context, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
    return expander;
}

bool expander_feed(Expander *expander, const void *data, size_t size, GError **error)
{
    ZSTD_inBuffer input = {data, size, 0};
    for (bool full = false; full || input.pos < size;) {
        ZSTD_outBuffer output = {expander->buffer, sizeof expander->buffer, 0};
        size_t result = ZSTD_decompressStream(expander->context, &output, &input);
        if (ZSTD_isError(result))
            return fail(error, FARM_ERROR_CORRUPT, "a batch is not valid zstd: %s", ZSTD_getErrorName(result));
        expander->room -= (int64_t)output.pos;
        if (expander->room < 0)
            return fail(error, FARM_ERROR_TOO_LARGE, "a batch expands beyond its limit; send smaller ones");
        if (!batch_reader_feed(expander->reader, expander->buffer, output.pos, error))
            return false;
        full = output.pos == output.size;
    }
    return true;
}

void expander_free(Expander *expander)
{
    ZSTD_freeDCtx(expander->context);
    g_free(expander);
}
