#include "server/store/needs.h"

#include "common/base/bounds.h"
#include "common/content/tree.h"
#include "common/observe/record.h"
#include "common/project/environment.h"
#include "server/db/actions.h"

typedef struct {
    Store *store;
    Copies *copies;
    const char *namespace;
    GHashTable *needed;
    GHashTable *walked; /* folders and environments */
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
    g_autoptr(GBytes) encoded = copies_fetch(walk->copies, walk->namespace, WORDS(folder->hex), 1, INT64_MAX, &cause)
                                    ? store_read(walk->store, folder, MAX_DIRECTORY_SIZE, NULL)
                                    : NULL;
    g_autoptr(GPtrArray) entries = encoded ? tree_decode(encoded, NULL) : NULL;
    list_each (const TreeEntry, entry, entries) {
        if (tree_entry_is_file(entry))
            need(walk, entry->digest.hex);
        else if (entry->kind == TREE_FOLDER && !need_folder(walk, &entry->digest, error))
            return false;
    }
    return !error_is(cause, FARM_ERROR_UNREACHABLE) || fail_with(error, &cause);
}

static void need_environment(const Walk *walk, const char *hex)
{
    Digest digest;
    if (!digest_parse(hex, &digest) || !g_hash_table_add(walk->walked, g_strdup(hex)))
        return;
    need(walk, hex);
    g_autoptr(GBytes) text = copies_fetch(walk->copies, walk->namespace, WORDS(hex), 1, INT64_MAX, NULL)
                                 ? store_read(walk->store, &digest, MAX_ENVIRONMENT_TEXT, NULL)
                                 : NULL;
    g_autoptr(json_t) json = text ? json_parse_bytes(text, "an environment", NULL) : NULL;
    g_autoptr(Environment) environment = shape_decode(&environment_shape, json, NULL);
    g_autoptr(GPtrArray) blobs = environment ? environment_blobs(environment) : NULL;
    list_each (const char, blob, blobs)
        need(walk, blob);
}

static bool need_inputs(const Walk *walk, const json_t *request, GError **error)
{
    need_environment(walk, json_text(request, "environment"));
    need(walk, json_text(request, "history"));
    g_autoptr(GPtrArray) inputs = record_request_blobs(request);
    list_each (const char, input, inputs)
        need(walk, input);
    Digest root;
    /* A unit's request is its sender's own text, in which nobody has checked a tree. */
    return json_object_get(request, "command") || !digest_parse(json_text(request, "tree"), &root) ||
           need_folder(walk, &root, error);
}

GHashTable *needs_gather(Db *db, Store *store, Copies *copies, GError **error)
{
    g_autoptr(GPtrArray) open = actions_list_open(db, error);
    g_autoptr(GHashTable) needed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) walked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    list_each (Action, action, open) {
        g_autoptr(Action) body = actions_get_request(db, action->id, error);
        if (!body || !need_inputs(&(Walk){store, copies, action->namespace, needed, walked}, body->request, error))
            return NULL;
    }
    return open ? g_steal_pointer(&needed) : NULL;
}
