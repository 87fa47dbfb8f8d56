#include "common/base/text.h"
#include "common/content/archive_index.h"

#define CHUNK_A "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb000001"
#define ZEROS "00000000000000000000000000000000000000000000000000000000000000"

/* '|' stands for the zero byte. The result borrows from `*bytes`. */
static GArray *parse(const char *text, GBytes **bytes)
{
    *bytes = g_bytes_new_take(g_strdelimit(g_strdup(text), "|", '\0'), strlen(text));
    return archive_index_parse(*bytes, NULL);
}

static void test_first_release(void)
{
    g_autoptr(GBytes) bytes = NULL;
    g_autoptr(GArray) items = parse("d 493 1 2 0|d||f 420 3 4 2|d/f|" CHUNK_A CHUNK_A "|l 511 5 6 0|d/l|f|", &bytes);
    g_assert_cmpuint(items->len, ==, 3);
    const ArchiveItem *file = &g_array_index(items, ArchiveItem, 1);
    g_assert_true(file->kind == ARCHIVE_FILE && file->chunk_count == 2 && !file->is_sparse);
    g_assert_cmpuint(archive_item_chunk(file, 1).size, ==, 1);
}

static void test_a_hole_is_no_blob(void)
{
    g_autoptr(GBytes) bytes = NULL;
    g_autoptr(GArray) items = parse("f 420 0 0 2147483649|f|" ZEROS "80000000" CHUNK_A "|h 0 0 0 0|g|0|", &bytes);
    const ArchiveItem *file = &g_array_index(items, ArchiveItem, 0);
    FilePart hole = archive_item_chunk(file, 0);
    g_assert_true(file->is_sparse && archive_is_hole(&hole) && hole.size == MAX_HOLE_SIZE);
    g_autoptr(GPtrArray) chunks = archive_index_chunks(items);
    g_assert_cmpuint(chunks->len, ==, 1);
    g_assert_true(g_str_has_prefix(CHUNK_A, chunks->pdata[0]));
}

static void test_malformed(void)
{
    strv_each (text, WORDS("h 0 0 0 0|a|0|", "f 420 0 0 0|a||h 0 0 0 0|b|1|", "f 420 0 0 0|a||h 0 0 0 0|b|-1|",
                           "d 493 0 0 0|a||h 0 0 0 0|b|0|", "f 420 0 0 0|a||h 0 0 0 0|b|0|h 0 0 0 0|c|1|",
                           "f 420 0 0 0|a||h 0 0 0 0|b|/etc/passwd|", "f 420 0 0 0|a|" ZEROS "00000000|",
                           "f 420 0 0 2147483649|a|" ZEROS "80000001|", "p 420 0 0 0|a|x|")) {
        g_autoptr(GBytes) bytes = NULL;
        g_assert_null(parse(text, &bytes));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/listing/first-release", test_first_release);
    g_test_add_func("/listing/hole", test_a_hole_is_no_blob);
    g_test_add_func("/listing/malformed", test_malformed);
    return g_test_run();
}
