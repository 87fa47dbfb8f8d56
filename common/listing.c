#include "common/listing.h"

#include "common/path.h"
#include "common/text.h"

#include <string.h>

void listing_append(GString *listing, const char *path, const struct stat *status, const char *value)
{
    ListedKind kind = S_ISDIR(status->st_mode) ? LISTED_FOLDER : S_ISLNK(status->st_mode) ? LISTED_LINK : LISTED_FILE;
    g_string_append_printf(listing, "%c %u %" G_GINT64_FORMAT " %ld %" G_GINT64_FORMAT, kind, status->st_mode & 0777U,
                           (int64_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                           kind == LISTED_FILE ? (int64_t)status->st_size : 0);
    strv_each (field, WORDS("", path, value))
        g_string_append_len(listing, field, (gssize)strlen(field) + 1);
}

static bool parse_head(const char *head, Listed *item)
{
    g_auto(GStrv) fields = g_strsplit(head, " ", 6);
    int64_t mode, seconds, nanoseconds;
    if (g_strv_length(fields) != 5 || !g_strv_contains(WORDS("f", "d", "l"), fields[0]) ||
        !g_ascii_string_to_signed(fields[1], 10, 0, 0777, &mode, NULL) ||
        !g_ascii_string_to_signed(fields[2], 10, INT64_MIN, INT64_MAX, &seconds, NULL) ||
        !g_ascii_string_to_signed(fields[3], 10, 0, 999999999, &nanoseconds, NULL) ||
        !g_ascii_string_to_signed(fields[4], 10, 0, INT64_C(1) << 42, &item->size, NULL))
        return false;
    item->kind = (ListedKind)*head;
    item->mode = (mode_t)mode;
    item->modified = (struct timespec){seconds, nanoseconds};
    return true;
}

static bool value_fits(const Listed *item)
{
    size_t length = strlen(item->value);
    if (item->kind == LISTED_FILE)
        return length % DIGEST_LENGTH == 0 && strspn(item->value, "0123456789abcdef") == length;
    return item->kind == LISTED_LINK ? length > 0 && length < PATH_MAX : length == 0;
}

static const char *take_field(const char **at, const char *end)
{
    const char *field = *at, *stop = memchr(field, '\0', (size_t)(end - field));
    if (stop)
        *at = stop + 1;
    return stop ? field : NULL;
}

GArray *listing_parse(GBytes *listing, GError **error)
{
    size_t size;
    const char *at = g_bytes_get_data(listing, &size), *end = size ? at + size : at;
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(Listed));
    while (at != end) {
        Listed item = {0};
        const char *head = take_field(&at, end);
        item.path = take_field(&at, end);
        item.value = take_field(&at, end);
        if (!head || !item.path || !item.value || !parse_head(head, &item) || !value_fits(&item)) {
            fail(error, FARM_ERROR_INVALID, "item %u of the listing is malformed", items->len + 1);
            return NULL;
        }
        if (!path_is_inside(item.path)) {
            fail(error, FARM_ERROR_INVALID, "the listed path '%.200s' leaves its folder", item.path);
            return NULL;
        }
        g_array_append_val(items, item);
    }
    return g_steal_pointer(&items);
}

size_t listed_chunk_count(const Listed *item)
{
    return item->kind == LISTED_FILE ? strlen(item->value) / DIGEST_LENGTH : 0;
}

Digest listed_chunk(const Listed *item, size_t index)
{
    Digest digest = {0};
    memcpy(digest.hex, item->value + index * DIGEST_LENGTH, DIGEST_LENGTH);
    return digest;
}

GPtrArray *listing_chunks(const GArray *items)
{
    GPtrArray *chunks = text_list_new();
    /* The digests are the writer's choice, and could be made to collide in a hash table. */
    g_autoptr(GTree) seen = g_tree_new((GCompareFunc)strcmp);
    for (unsigned i = 0; i < items->len; i++) {
        const Listed *item = &g_array_index(items, Listed, i);
        for (size_t n = 0, count = listed_chunk_count(item); n < count; n++) {
            Digest digest = listed_chunk(item, n);
            if (g_tree_lookup(seen, digest.hex))
                continue;
            char *copy = g_strdup(digest.hex);
            g_ptr_array_add(chunks, copy);
            g_tree_insert(seen, copy, copy);
        }
    }
    return chunks;
}
