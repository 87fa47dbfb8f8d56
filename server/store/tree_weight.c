#include "server/store/tree_weight.h"

#include "common/base/bounds.h"
#include "common/base/text.h"

#include <string.h>

#define ENTRY_BYTES 160

/* Of all the places where one folder lies at one depth. */
typedef struct {
    int64_t count;
    int64_t path_bytes;
} Places;

typedef struct {
    Store *store;
    GHashTable *next_level; /* Places, by digest */
    int64_t entries;
    int64_t name_bytes;
} Scale;

static GHashTable *level_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void add_places(GHashTable *level, const Digest *folder, int64_t count, int64_t path_bytes)
{
    Places *places = g_hash_table_lookup(level, folder->hex);
    if (!places)
        g_hash_table_insert(level, g_strdup(folder->hex), places = g_new0(Places, 1));
    places->count += count;
    places->path_bytes += path_bytes;
}

static bool weigh_folder(Scale *scale, const char *hex, const Places *places, GError **error)
{
    Digest digest;
    digest_parse(hex, &digest);
    g_autoptr(GBytes) encoded = store_read(scale->store, &digest, MAX_DIRECTORY_SIZE, error);
    g_autoptr(GPtrArray) children = encoded ? tree_decode(encoded, error) : NULL;
    for (unsigned i = 0; children && i < children->len; i++) {
        const TreeEntry *child = children->pdata[i];
        int64_t path_bytes = places->path_bytes + places->count * (int64_t)(strlen(child->path) + 1);
        scale->entries += places->count;
        scale->name_bytes += path_bytes + places->count * (int64_t)(child->target ? strlen(child->target) : 0);
        if (scale->entries > MAX_TREE_ENTRIES || scale->name_bytes > MAX_TREE_NAME_BYTES)
            return fail(error, FARM_ERROR_TOO_LARGE, "the tree passes the limit of %d entries or 512 MiB of names",
                        MAX_TREE_ENTRIES);
        if (child->kind == TREE_FOLDER)
            add_places(scale->next_level, &child->digest, places->count, path_bytes);
    }
    return children;
}

static bool weigh_level(Scale *scale, TreeFetch fetch, void *context, GError **error)
{
    g_autoptr(GHashTable) level = scale->next_level;
    scale->next_level = level_new();
    g_autofree char **keys = (char **)g_hash_table_get_keys_as_array(level, NULL);
    g_autoptr(GPtrArray) digests = text_list_new();
    strv_each (hex, keys)
        g_ptr_array_add(digests, g_strdup(hex));
    if (!fetch(digests, context, error))
        return false;
    strv_each (hex, keys)
        if (!weigh_folder(scale, hex, g_hash_table_lookup(level, hex), error))
            return false;
    return true;
}

bool tree_weigh(Store *store, const Digest *root, TreeFetch fetch, void *context, int64_t *bytes, GError **error)
{
    Scale scale = {store, level_new()};
    add_places(scale.next_level, root, 1, 0);
    bool fine = true;
    /* tree_list() names the path that is too deep. */
    for (int depth = 0; fine && depth <= MAX_TREE_DEPTH + 1 && g_hash_table_size(scale.next_level) > 0; depth++)
        fine = weigh_level(&scale, fetch, context, error);
    g_hash_table_unref(scale.next_level);
    *bytes = scale.entries * ENTRY_BYTES + scale.name_bytes;
    return fine;
}
