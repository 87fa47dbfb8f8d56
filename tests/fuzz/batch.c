/* An input is a batch, which may be compressed. */
#include "common/base/bounds.h"
#include "common/base/text.h"
#include "common/net/zstd_stream.h"
#include "tests/fuzz/fuzz.h"

#define ZSTD_START "\x28\xb5\x2f\xfd"

/* Feeds the body in pieces. Returns the digests that were stored, and whether it was taken whole, as one text. */
static char *take(const uint8_t *data, size_t size, size_t piece, bool compressed)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(BatchReader) reader = batch_reader_new(fuzz_store());
    g_autoptr(Decompressor) decompressor = compressed ? decompressor_new(reader, 256 * KIB) : NULL;
    bool taken = true;
    for (size_t at = 0; taken && at < size; at += piece)
        taken = compressed ? decompressor_feed(decompressor, data + at, MIN(piece, size - at), &error)
                           : batch_reader_feed(reader, data + at, MIN(piece, size - at), &error);
    taken = taken && batch_reader_finish(reader, &error);
    fuzz_check_outcome(taken ? reader : NULL, error);

    Words stored = text_list_words(batch_reader_stored(reader));
    Digest digest;
    strv_each (hex, stored)
        g_assert_true(digest_parse(hex, &digest) && store_check(fuzz_store(), &digest, NULL));
    strv_each (hex, stored)
        if (digest_parse(hex, &digest))
            store_remove(fuzz_store(), &digest);
    g_autofree char *list = text_join(" ", stored);
    return g_strconcat(taken ? "whole: " : "refused: ", list, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size >= strlen(ZSTD_START) && memcmp(data, ZSTD_START, strlen(ZSTD_START)) == 0) {
        g_free(take(data, size, 1 + size % 61, true));
        return 0;
    }
    /* Neither how the network cuts a body nor compression changes what it means. */
    g_autofree char *at_once = take(data, size, size, false);
    g_autofree char *in_pieces = take(data, size, 1 + size % 61, false);
    g_assert_cmpstr(at_once, ==, in_pieces);
    if (size > 256 * KIB || !g_str_has_prefix(at_once, "whole"))
        return 0;
    g_autoptr(Compressor) compressor = compressor_new();
    g_autoptr(GString) packed = g_string_new(NULL);
    compressor_add(compressor, data, size, true, packed);
    g_autofree char *unpacked = take((const uint8_t *)packed->str, packed->len, 1 + size % 61, true);
    g_assert_cmpstr(at_once, ==, unpacked);
    return 0;
}
