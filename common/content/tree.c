#include "common/content/tree.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <string.h>

static const char *const kind_words[] = {
    [TREE_FILE] = "file ", [TREE_EXECUTABLE] = "exec ", [TREE_FOLDER] = "dir ", [TREE_LINK] = "link "};

static void entry_free(void *data)
{
    TreeEntry *entry = data;
    g_free(entry->path);
    g_free(entry->target);
    g_free(entry);
}

static const char *entry_value(const TreeEntry *entry)
{
    return entry->kind == TREE_LINK ? entry->target : entry->digest.hex;
}

GPtrArray *tree_entries_new(void)
{
    return g_ptr_array_new_with_free_func(entry_free);
}

TreeEntry *tree_entries_add(GPtrArray *entries, TreeKind kind, const char *path, const char *value)
{
    TreeEntry *entry = g_new0(TreeEntry, 1);
    entry->kind = kind;
    entry->path = g_strdup(path);
    if (kind == TREE_LINK)
        entry->target = g_strdup(value);
    else
        g_strlcpy(entry->digest.hex, value, sizeof entry->digest.hex);
    g_ptr_array_add(entries, entry);
    return entry;
}

const TreeEntry *tree_entries_find(const GPtrArray *entries, const char *path)
{
    for (unsigned i = 0; i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        if (g_str_equal(entry->path, path))
            return entry;
    }
    return NULL;
}

bool tree_entry_is_file(const TreeEntry *entry)
{
    return entry->kind == TREE_FILE || entry->kind == TREE_EXECUTABLE;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp((*(TreeEntry *const *)a)->path, (*(TreeEntry *const *)b)->path);
}

GBytes *tree_encode(GPtrArray *entries)
{
    g_ptr_array_sort(entries, compare_entries);
    GString *folder = g_string_new(NULL);
    for (unsigned i = 0; i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        g_string_append(folder, kind_words[entry->kind]);
        g_string_append_c(g_string_append(folder, entry->path), '\0');
        g_string_append_c(g_string_append(folder, entry_value(entry)), '\0');
    }
    return g_string_free_to_bytes(folder);
}

static bool decode_entry(GPtrArray *entries, const char *head, const char *value, GError **error)
{
    TreeKind kind = TREE_FILE;
    while (!g_str_has_prefix(head, kind_words[kind]))
        if (++kind == G_N_ELEMENTS(kind_words))
            return fail(error, FARM_ERROR_INVALID, "a tree holds an entry of unknown kind");

    const char *name = head + strlen(kind_words[kind]);
    const TreeEntry *previous = entries->len ? entries->pdata[entries->len - 1] : NULL;
    Digest digest;
    if (!path_is_name(name))
        return fail(error, FARM_ERROR_INVALID, "a tree holds the name '%.300s', which is no name within a folder",
                    name);
    if (previous && strcmp(previous->path, name) >= 0)
        return fail(error, FARM_ERROR_INVALID, "a tree holds '%s' twice or out of order", name);
    if (kind == TREE_LINK ? !*value || strlen(value) > MAX_PATH_LENGTH : !digest_parse(value, &digest))
        return fail(error, FARM_ERROR_INVALID, "a tree gives '%s' an invalid digest or link target", name);
    tree_entries_add(entries, kind, name, value);
    return true;
}

GPtrArray *tree_decode(GBytes *folder, GError **error)
{
    size_t size;
    const char *data = g_bytes_get_data(folder, &size);
    g_autoptr(GPtrArray) entries = tree_entries_new();
    for (size_t at = 0; at < size;) {
        size_t value = at + strnlen(data + at, size - at) + 1;
        if (value >= size || !memchr(data + value, '\0', size - value)) {
            fail(error, FARM_ERROR_INVALID, "a blob given as a tree ends within an entry");
            return NULL;
        }
        if (!decode_entry(entries, data + at, data + value, error))
            return NULL;
        at = value + strlen(data + value) + 1;
    }
    return g_steal_pointer(&entries);
}

typedef struct {
    Store *store;
    GPtrArray *entries;
    GPtrArray *next_level; /* borrows from `entries` */
    int64_t bytes;
} Listing;

static bool list_folder(Listing *listing, const TreeEntry *folder, GError **error)
{
    g_autoptr(GBytes) encoded = store_read(listing->store, &folder->digest, MAX_DIRECTORY_SIZE, error);
    g_autoptr(GPtrArray) children = encoded ? tree_decode(encoded, error) : NULL;
    if (!children)
        return false;
    for (unsigned i = 0; i < children->len; i++) {
        const TreeEntry *child = children->pdata[i];
        g_autofree char *path = path_join(folder->path, child->path);
        if (!path_is_inside(path))
            return fail(error, FARM_ERROR_TOO_LARGE, "'%.100s...' passes the limit of %d folders or %d bytes in a path",
                        path, MAX_TREE_DEPTH, MAX_PATH_LENGTH);
        listing->bytes += (int64_t)(strlen(path) + strlen(entry_value(child)));
        if (listing->entries->len == MAX_TREE_ENTRIES || listing->bytes > MAX_TREE_NAME_BYTES)
            return fail(error, FARM_ERROR_TOO_LARGE, "the tree passes the limit of %d entries or 512 MiB of names",
                        MAX_TREE_ENTRIES);
        TreeEntry *entry = tree_entries_add(listing->entries, child->kind, path, entry_value(child));
        if (entry->kind == TREE_FOLDER)
            g_ptr_array_add(listing->next_level, entry);
    }
    return true;
}

static GPtrArray *distinct_digests(const GPtrArray *entries, bool files)
{
    GPtrArray *digests = g_ptr_array_new_null_terminated(1, NULL, true);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < entries->len; i++) {
        TreeEntry *entry = entries->pdata[i];
        if (tree_entry_is_file(entry) == files && g_hash_table_add(seen, entry->digest.hex))
            g_ptr_array_add(digests, entry->digest.hex);
    }
    g_ptr_array_sort(digests, text_compare);
    return digests;
}

GPtrArray *tree_list(Store *store, const Digest *root, TreeFetch fetch, void *context, GError **error)
{
    TreeEntry top = {.kind = TREE_FOLDER, .path = "", .digest = *root};
    g_autoptr(GPtrArray) entries = tree_entries_new();
    g_autoptr(GPtrArray) next_level = g_ptr_array_new();
    Listing listing = {store, entries, next_level, 0};
    g_ptr_array_add(next_level, &top);
    while (next_level->len > 0) {
        g_autoptr(GPtrArray) level = g_ptr_array_copy(next_level, NULL, NULL);
        g_autoptr(GPtrArray) digests = distinct_digests(level, false);
        g_ptr_array_set_size(next_level, 0);
        if (!fetch(digests, context, error))
            return NULL;
        for (unsigned i = 0; i < level->len; i++)
            if (!list_folder(&listing, level->pdata[i], error))
                return NULL;
    }
    return g_steal_pointer(&entries);
}

GPtrArray *tree_file_digests(const GPtrArray *listing)
{
    return distinct_digests(listing, true);
}
