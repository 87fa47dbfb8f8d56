#include "common/content/archive_index.h"
#include "common/base/text.h"
#include "tests/fuzz/fuzz.h"

static void check_round_trip(const ArchiveItem *item)
{
    mode_t type = item->kind == ARCHIVE_FOLDER ? S_IFDIR
                  : item->kind == ARCHIVE_LINK ? S_IFLNK
                  : item->kind == ARCHIVE_PIPE ? S_IFIFO
                                               : S_IFREG;
    struct stat status = {.st_mode = type | item->mode, .st_size = item->size, .st_mtim = item->modified};
    g_autoptr(GString) text = g_string_new(NULL);
    archive_index_append(text, item->path, &status, item->value);
    g_autoptr(GBytes) bytes = g_bytes_new_static(text->str, text->len);
    g_autoptr(GArray) items = archive_index_parse(bytes, NULL);
    g_assert_cmpuint(items->len, ==, 1);
    const ArchiveItem *again = &g_array_index(items, ArchiveItem, 0);
    g_assert_true(again->kind == item->kind && again->mode == item->mode);
    g_assert_true(again->modified.tv_sec == item->modified.tv_sec && again->modified.tv_nsec == item->modified.tv_nsec);
    g_assert_true(item->kind != ARCHIVE_FILE || again->size == item->size);
    g_assert_cmpstr(again->path, ==, item->path);
    g_assert_cmpstr(again->value, ==, item->value);
}

static void check_hard_link(const GArray *items, unsigned index)
{
    const ArchiveItem *item = &g_array_index(items, ArchiveItem, index);
    g_assert_cmpuint(item->first, <, index);
    ArchiveKind kind = g_array_index(items, ArchiveItem, item->first).kind;
    g_assert_true(kind != ARCHIVE_FOLDER && kind != ARCHIVE_HARD_LINK && item->chunk_count == 0);
}

static void check_chunks(const ArchiveItem *item)
{
    g_autoptr(GString) value = g_string_new(NULL);
    for (size_t i = 0; i < item->chunk_count; i++) {
        FilePart chunk = archive_item_chunk(item, i);
        g_assert_true(archive_is_hole(&chunk) ? item->is_sparse : chunk.size <= MAX_CHUNK_SIZE);
        archive_index_append_chunk(value, &chunk);
    }
    g_assert_cmpstr(value->str, ==, item->kind == ARCHIVE_FILE ? item->value : "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) index = g_bytes_new_static(data, size);
    g_autoptr(GArray) items = archive_index_parse(index, &error);
    fuzz_check_outcome(items, error);
    if (!items)
        return 0;
    for (unsigned i = 0; i < items->len; i++) {
        const ArchiveItem *item = &g_array_index(items, ArchiveItem, i);
        fuzz_check_inside(item->path);
        g_assert_cmpuint(item->mode & ~0777U, ==, 0);
        check_chunks(item);
        if (item->kind == ARCHIVE_HARD_LINK)
            check_hard_link(items, i);
        else
            check_round_trip(item);
    }
    g_autoptr(GPtrArray) chunks = archive_index_chunks(items);
    Digest digest;
    strv_each (chunk, chunks->pdata)
        g_assert_true(digest_parse(chunk, &digest));
    return 0;
}
