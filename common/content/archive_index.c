#include "common/content/archive_index.h"

#include "common/base/path.h"

#include <string.h>

#define SIZE_DIGITS 6
#define CHUNK_LENGTH (DIGEST_LENGTH + SIZE_DIGITS)
#define HOLE_ZEROS (CHUNK_LENGTH - 8)

FilePart archive_hole(uint32_t size)
{
    FilePart hole = {.size = size};
    memset(hole.digest.hex, '0', DIGEST_LENGTH);
    return hole;
}

bool archive_is_hole(const FilePart *chunk)
{
    return strspn(chunk->digest.hex, "0") >= HOLE_ZEROS;
}

void archive_index_append_chunk(GString *value, const FilePart *chunk)
{
    if (archive_is_hole(chunk))
        g_string_append_printf(value, "%0*x", CHUNK_LENGTH, chunk->size);
    else
        g_string_append_printf(value, "%s%0*x", chunk->digest.hex, SIZE_DIGITS, chunk->size);
}

static void end_item(GString *index, const char *path, const char *value)
{
    strv_each (field, WORDS("", path, value))
        g_string_append_len(index, field, (gssize)strlen(field) + 1);
}

void archive_index_append(GString *index, const char *path, const struct stat *status, const char *value)
{
    ArchiveKind kind = S_ISDIR(status->st_mode)    ? ARCHIVE_FOLDER
                       : S_ISLNK(status->st_mode)  ? ARCHIVE_LINK
                       : S_ISFIFO(status->st_mode) ? ARCHIVE_PIPE
                                                   : ARCHIVE_FILE;
    g_string_append_printf(index, "%c %u %" G_GINT64_FORMAT " %ld %" G_GINT64_FORMAT, kind, status->st_mode & 0777U,
                           (int64_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                           kind == ARCHIVE_FILE ? (int64_t)status->st_size : 0);
    end_item(index, path, value);
}

void archive_index_append_hard_link(GString *index, const char *path, unsigned first)
{
    g_autofree char *value = g_strdup_printf("%u", first);
    g_string_append_printf(index, "%c 0 0 0 0", ARCHIVE_HARD_LINK);
    end_item(index, path, value);
}

static bool parse_head(const char *head, ArchiveItem *item)
{
    g_auto(GStrv) fields = g_strsplit(head, " ", 6);
    int64_t mode, seconds, nanoseconds;
    if (g_strv_length(fields) != 5 || !g_strv_contains(WORDS("f", "d", "l", "p", "h"), fields[0]) ||
        !g_ascii_string_to_signed(fields[1], 10, 0, 0777, &mode, NULL) ||
        !g_ascii_string_to_signed(fields[2], 10, INT64_MIN, INT64_MAX, &seconds, NULL) ||
        !g_ascii_string_to_signed(fields[3], 10, 0, 999999999, &nanoseconds, NULL) ||
        !g_ascii_string_to_signed(fields[4], 10, 0, INT64_C(1) << 52, &item->size, NULL))
        return false;
    item->kind = (ArchiveKind)*head;
    item->mode = (mode_t)mode;
    item->modified = (struct timespec){seconds, nanoseconds};
    return true;
}

static bool parse_chunks(ArchiveItem *item, size_t length)
{
    if (length % CHUNK_LENGTH != 0 || strspn(item->value, "0123456789abcdef") != length)
        return false;
    item->chunk_count = length / CHUNK_LENGTH;
    int64_t total = 0;
    for (size_t i = 0; i < item->chunk_count; i++) {
        FilePart chunk = archive_item_chunk(item, i);
        bool is_hole = archive_is_hole(&chunk);
        if (chunk.size == 0 || chunk.size > (is_hole ? MAX_HOLE_SIZE : MAX_CHUNK_SIZE))
            return false;
        item->is_sparse |= is_hole;
        total += chunk.size;
    }
    return total == item->size;
}

static bool parse_first(ArchiveItem *item, const GArray *earlier)
{
    guint64 first;
    if (earlier->len == 0 || !g_ascii_string_to_unsigned(item->value, 10, 0, earlier->len - 1, &first, NULL))
        return false;
    item->first = (unsigned)first;
    ArchiveKind kind = g_array_index(earlier, ArchiveItem, first).kind;
    return kind != ARCHIVE_FOLDER && kind != ARCHIVE_HARD_LINK && item->size == 0;
}

static bool parse_value(ArchiveItem *item, const GArray *earlier)
{
    size_t length = strlen(item->value);
    if (item->kind == ARCHIVE_HARD_LINK)
        return parse_first(item, earlier);
    if (item->kind == ARCHIVE_FILE)
        return parse_chunks(item, length);
    return item->kind == ARCHIVE_LINK ? length > 0 && length < PATH_MAX : length == 0;
}

static const char *take_field(const char **at, const char *end)
{
    const char *field = *at, *stop = memchr(field, '\0', (size_t)(end - field));
    if (stop)
        *at = stop + 1;
    return stop ? field : NULL;
}

GArray *archive_index_parse(GBytes *index, GError **error)
{
    size_t size;
    const char *at = g_bytes_get_data(index, &size), *end = size ? at + size : at;
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(ArchiveItem));
    while (at != end) {
        ArchiveItem item = {0};
        const char *head = take_field(&at, end);
        item.path = take_field(&at, end);
        item.value = take_field(&at, end);
        if (!head || !item.path || !item.value || !parse_head(head, &item) || !parse_value(&item, items))
            return fail_null(error, FARM_ERROR_INVALID, "item %u of the archive index is malformed", items->len + 1);
        if (!path_is_inside(item.path))
            return fail_null(error, FARM_ERROR_INVALID, "the saved path '%.200s' leaves its folder", item.path);
        g_array_append_val(items, item);
    }
    return g_steal_pointer(&items);
}

FilePart archive_item_chunk(const ArchiveItem *item, size_t index)
{
    const char *text = item->value + index * CHUNK_LENGTH;
    FilePart chunk = {0};
    memcpy(chunk.digest.hex, text, DIGEST_LENGTH);
    bool is_hole = archive_is_hole(&chunk);
    for (size_t i = is_hole ? HOLE_ZEROS : DIGEST_LENGTH; i < CHUNK_LENGTH; i++)
        chunk.size = 16 * chunk.size + (uint32_t)g_ascii_xdigit_value(text[i]);
    return is_hole ? archive_hole(chunk.size) : chunk;
}

GArray *archive_item_parts(const ArchiveItem *item)
{
    GArray *parts = g_array_new(false, false, sizeof(FilePart));
    for (size_t i = 0; i < item->chunk_count; i++)
        g_array_append_vals(parts, (FilePart[]){archive_item_chunk(item, i)}, 1);
    return parts;
}

GPtrArray *archive_index_chunks(const GArray *items)
{
    GPtrArray *chunks = text_list_new();
    /* The digests are the writer's choice, and could be made to collide in a hash table. */
    g_autoptr(GTree) seen = g_tree_new((GCompareFunc)strcmp);
    array_each (const ArchiveItem, item, items) {
        for (size_t n = 0; n < item->chunk_count; n++) {
            FilePart chunk = archive_item_chunk(item, n);
            if (archive_is_hole(&chunk) || g_tree_lookup(seen, chunk.digest.hex))
                continue;
            char *copy = g_strdup(chunk.digest.hex);
            g_ptr_array_add(chunks, copy);
            g_tree_insert(seen, copy, copy);
        }
    }
    return chunks;
}
