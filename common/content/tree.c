#include "common/content/tree.h"

#include "common/base/bounds.h"
#include "common/base/path.h"

#include <string.h>

#define ENTRY_BYTES ((int64_t)sizeof(TreeEntry) + 16)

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
    list_each (const TreeEntry, entry, entries)
        if (g_str_equal(entry->path, path))
            return entry;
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
    list_each (const TreeEntry, entry, entries) {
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
        if (value >= size || !memchr(data + value, '\0', size - value))
            return fail_null(error, FARM_ERROR_INVALID, "a blob given as a tree ends within an entry");
        if (!decode_entry(entries, data + at, data + value, error))
            return NULL;
        at = value + strlen(data + value) + 1;
    }
    return g_steal_pointer(&entries);
}

/* A few small blobs can name billions of files. So each distinct folder is read once, and weighed for all the places
 * where it lies, before any path is made. */
typedef struct {
    Digest digest;
    GPtrArray *children; /* once it has been read, and until its last place is listed */
    int64_t unlisted;    /* how many places it has */
} Folder;

/* All the places where one folder lies at one depth. */
typedef struct {
    int64_t count;
    int64_t prefix_bytes; /* of their paths, each with its slash */
} Places;

typedef struct {
    Store *store;
    TreeFetch fetch;
    TreeAfford afford;
    void *context;
    GHashTable *folders;    /* by digest */
    GHashTable *next_level; /* Places, by Folder */
    int64_t entries, name_bytes;
    int64_t unpaid; /* bytes of folders that were read, of which `afford` has not heard */
} Walk;

static void folder_free(void *folder)
{
    g_clear_pointer(&((Folder *)folder)->children, g_ptr_array_unref);
    g_free(folder);
}

static void add_places(Walk *walk, const Digest *digest, int64_t count, int64_t prefix_bytes)
{
    Folder *folder = g_hash_table_lookup(walk->folders, digest->hex);
    if (!folder) {
        folder = g_memdup2(&(Folder){*digest}, sizeof(Folder));
        g_hash_table_insert(walk->folders, folder->digest.hex, folder);
    }
    Places *places = g_hash_table_lookup(walk->next_level, folder);
    if (!places)
        g_hash_table_insert(walk->next_level, folder, places = g_new0(Places, 1));
    folder->unlisted += count;
    places->count += count;
    places->prefix_bytes += prefix_bytes;
}

static bool read_folder(Walk *walk, Folder *folder, GError **error)
{
    g_autoptr(GBytes) encoded = store_read(walk->store, &folder->digest, MAX_DIRECTORY_SIZE, error);
    folder->children = encoded ? tree_decode(encoded, error) : NULL;
    if (!folder->children)
        return false;
    walk->unpaid += (int64_t)g_bytes_get_size(encoded) + folder->children->len * ENTRY_BYTES;
    int64_t due = walk->unpaid < MIB ? 0 : walk->unpaid;
    walk->unpaid -= due;
    return due == 0 || !walk->afford || walk->afford(due, walk->context, error);
}

static bool weigh_folder(Walk *walk, const Folder *folder, const Places *places, GError **error)
{
    list_each (const TreeEntry, child, folder->children) {
        int64_t path_bytes = places->prefix_bytes + places->count * (int64_t)strlen(child->path);
        walk->entries += places->count;
        walk->name_bytes += path_bytes + places->count * (int64_t)strlen(entry_value(child));
        if (walk->entries > MAX_TREE_ENTRIES || walk->name_bytes > MAX_TREE_NAME_BYTES)
            return fail(error, FARM_ERROR_TOO_LARGE, "the tree passes the limit of %d entries or 512 MiB of names",
                        MAX_TREE_ENTRIES);
        if (child->kind == TREE_FOLDER)
            add_places(walk, &child->digest, places->count, path_bytes + places->count);
    }
    return true;
}

static bool weigh_level(Walk *walk, GError **error)
{
    g_autoptr(GHashTable) level = walk->next_level;
    walk->next_level = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree Folder **folders = (Folder **)g_hash_table_get_keys_as_array(level, NULL);
    g_autoptr(GPtrArray) unread = g_ptr_array_new_null_terminated(1, NULL, true);
    for (Folder **folder = folders; *folder; folder++)
        if (!(*folder)->children)
            g_ptr_array_add(unread, (*folder)->digest.hex);
    g_ptr_array_sort(unread, text_compare);
    if (unread->len > 0 && !walk->fetch(unread, walk->context, error))
        return false;
    for (Folder **folder = folders; *folder; folder++)
        if ((!(*folder)->children && !read_folder(walk, *folder, error)) ||
            !weigh_folder(walk, *folder, g_hash_table_lookup(level, *folder), error))
            return false;
    return true;
}

static bool list_folder(const Walk *walk, const TreeEntry *place, GPtrArray *listing, GError **error)
{
    Folder *folder = g_hash_table_lookup(walk->folders, place->digest.hex);
    list_each (const TreeEntry, child, folder->children) {
        g_autofree char *path = path_join(place->path, child->path);
        if (!path_is_inside(path))
            return fail(error, FARM_ERROR_TOO_LARGE, "'%.100s...' passes the limit of %d folders or %d bytes in a path",
                        path, MAX_TREE_DEPTH, MAX_PATH_LENGTH);
        tree_entries_add(listing, child->kind, path, entry_value(child));
    }
    if (--folder->unlisted == 0)
        g_clear_pointer(&folder->children, g_ptr_array_unref);
    return true;
}

GPtrArray *tree_list_within(Store *store, const Digest *root, TreeFetch fetch, TreeAfford afford, void *context,
                            GError **error)
{
    g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, folder_free);
    Walk walk = {store, fetch, afford, context, folders, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    add_places(&walk, root, 1, 0);
    bool fine = true;
    /* Anything deeper is refused below, by its path. */
    for (int depth = 0; fine && depth <= MAX_TREE_DEPTH + 1 && g_hash_table_size(walk.next_level) > 0; depth++)
        fine = weigh_level(&walk, error);
    g_hash_table_unref(walk.next_level);

    g_autoptr(GPtrArray) listing = tree_entries_new();
    fine = fine && (!afford || afford(walk.entries * ENTRY_BYTES + walk.name_bytes, context, error)) &&
           list_folder(&walk, &(TreeEntry){TREE_FOLDER, "", *root}, listing, error);
    for (unsigned i = 0; fine && i < listing->len; i++) {
        const TreeEntry *entry = listing->pdata[i];
        fine = entry->kind != TREE_FOLDER || list_folder(&walk, entry, listing, error);
    }
    return fine ? g_steal_pointer(&listing) : NULL;
}

GPtrArray *tree_list(Store *store, const Digest *root, TreeFetch fetch, void *context, GError **error)
{
    return tree_list_within(store, root, fetch, NULL, context, error);
}

GPtrArray *tree_file_digests(const GPtrArray *listing)
{
    GPtrArray *digests = g_ptr_array_new_null_terminated(1, NULL, true);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    list_each (TreeEntry, entry, listing)
        if (tree_entry_is_file(entry) && g_hash_table_add(seen, entry->digest.hex))
            g_ptr_array_add(digests, entry->digest.hex);
    g_ptr_array_sort(digests, text_compare);
    return digests;
}
