#include "server/store/needs.h"

#include "common/base/bounds.h"
#include "server/db/actions.h"
#include "server/db/upkeep.h"
#include "server/store/storage.h"

typedef struct {
    const Farm *farm;
    const char *namespace;
    GHashTable *needed;
    GHashTable *walked; /* folders */
} Walk;

static void need(const Walk *walk, const char *hex)
{
    if (hex && !g_hash_table_contains(walk->needed, hex))
        g_hash_table_add(walk->needed, g_strdup(hex));
}

/* Trees were checked when they were submitted, so their depth is bounded. What is lost cannot be kept any more. */
static bool need_folder(const Walk *walk, const Digest *folder, GError **error)
{
    if (!g_hash_table_add(walk->walked, g_strdup(folder->hex)))
        return true;
    need(walk, folder->hex);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) encoded = storage_fetch(walk->farm, walk->namespace, WORDS(folder->hex), 1, &cause)
                                    ? store_read(walk->farm->store, folder, MAX_DIRECTORY_SIZE, NULL)
                                    : NULL;
    g_autoptr(GPtrArray) entries = encoded ? tree_decode(encoded, NULL) : NULL;
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        if (tree_entry_is_file(entry))
            need(walk, entry->digest.hex);
        else if (entry->kind == TREE_FOLDER && !need_folder(walk, &entry->digest, error))
            return false;
    }
    return !error_is(cause, FARM_ERROR_UNREACHABLE) || fail_with(error, &cause);
}

static bool need_inputs(const Walk *walk, const json_t *request, GError **error)
{
    need(walk, json_text(request, "history"));
    need(walk, json_text(json_object_get(request, "command"), "stdin"));
    json_each (dependency, json_object_get(request, "deps"))
        need(walk, json_text(dependency, "history"));
    json_each (input, json_object_get(request, "inputs"))
        need(walk, json_string_value(json_array_get(input, 2)));
    Digest root;
    /* A unit's request is its sender's own text, in which nobody has checked a tree. */
    return json_object_get(request, "command") || !digest_parse(json_text(request, "tree"), &root) ||
           need_folder(walk, &root, error);
}

GHashTable *needs_gather(const Farm *farm, GError **error)
{
    g_autoptr(json_t) open = upkeep_open_actions(farm->db, error);
    g_autoptr(GHashTable) needed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) walked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_each (action, open) {
        g_autoptr(json_t) body = actions_get_request(farm->db, json_text(action, "id"), error);
        if (!body || !need_inputs(&(Walk){farm, json_text(action, "namespace"), needed, walked},
                                  json_object_get(body, "request"), error))
            return NULL;
    }
    return open ? g_steal_pointer(&needed) : NULL;
}
