#include "server/sources/deps.h"

#include "common/base/bounds.h"
#include "server/sources/source.h"

#include <string.h>

#define MAX_DEPS 100

typedef struct {
    Store *store;
    const char *path;
    const char *tree;
    GPtrArray *folders; /* the new ones */
} Graft;

static GPtrArray *read_folder(Store *store, const Digest *digest, GError **error)
{
    if (!*digest->hex)
        return tree_entries_new();
    g_autoptr(GBytes) encoded = store_read(store, digest, MAX_DIRECTORY_SIZE, error);
    return encoded ? tree_decode(encoded, error) : NULL;
}

static bool is_taken(const Graft *graft, GError **error)
{
    return fail(error, FARM_ERROR_INVALID, "the project has files of its own at '%s'; choose another 'path'",
                graft->path);
}

/* Replaces `folder`, which is "" for a new one, by a copy that holds the dependency at `rest`. */
static bool graft_into(const Graft *graft, Digest *folder, const char *rest, GError **error)
{
    g_autoptr(GPtrArray) entries = read_folder(graft->store, folder, error);
    if (!entries)
        return false;
    if (!*rest || g_str_equal(rest, "."))
        return entries->len == 0 ? digest_parse(graft->tree, folder) : is_taken(graft, error);
    g_autofree char *name = g_strndup(rest, strcspn(rest, "/"));
    TreeEntry *entry = (TreeEntry *)tree_entries_find(entries, name);
    if (!entry)
        entry = tree_entries_add(entries, TREE_FOLDER, name, "");
    if (entry->kind != TREE_FOLDER)
        return is_taken(graft, error);
    if (!graft_into(graft, &entry->digest, rest + strlen(name) + (rest[strlen(name)] == '/'), error))
        return false;
    g_autoptr(GBytes) encoded = tree_encode(entries);
    if (!store_put(graft->store, encoded, folder, error))
        return false;
    g_ptr_array_add(graft->folders, g_strdup(folder->hex));
    return true;
}

static bool place(const Visit *visit, json_t *request, const char *path, const char *tree, GError **error)
{
    Digest root;
    if (!json_digest(request, "tree", &root, error))
        return false;
    /* Knowing a folder's digest must not be enough to read it. */
    g_autoptr(GPtrArray) listing = storage_list_tree(visit->storage, visit->namespace, &root, error);
    g_autoptr(GPtrArray) folders = text_list_new();
    return listing && graft_into(&(Graft){visit->storage->store, path, tree, folders}, &root, path, error) &&
           storage_grant(visit->storage, visit->namespace, BUILDS_SCOPE, folders, error) &&
           json_object_set_new(request, "tree", json_string(root.hex)) == 0;
}

static bool add_dependency(const Visit *visit, json_t *request, const json_t *source, const json_t *given,
                           GError **error)
{
    Digest history;
    if (!source_store_dependency(visit, source, &history, error))
        return false;
    json_t *dependency =
        json_pack("{ss ss* ss ss* ss}", "git", json_text(given ? given : source, "git"), "ref", json_text(given, "ref"),
                  "commit", json_text(source, "commit"), "path", json_text(given, "path"), "history", history.hex);
    return json_array_append_new(json_object_get(request, "deps"), dependency) == 0;
}

static bool add_one(const Visit *visit, json_t *request, const json_t *given, GError **error)
{
    g_autoptr(json_t) source = source_resolve(visit, given, error);
    if (!source || !add_dependency(visit, request, source, given, error))
        return false;
    json_each (submodule, json_object_get(source, "submodules"))
        if (!add_dependency(visit, request, submodule, NULL, error))
            return false;
    const char *path = json_text(given, "path");
    return !path || place(visit, request, path, json_text(source, "tree"), error);
}

bool deps_add(const Visit *visit, json_t *request, GError **error)
{
    const json_t *deps = json_object_get(json_object_get(request, "settings"), "deps");
    if (json_array_size(deps) > MAX_DEPS)
        return fail(error, FARM_ERROR_TOO_LARGE, "deps: a job may have at most %d", MAX_DEPS);
    if (json_array_size(deps) > 0)
        json_object_set_new(request, "deps", json_array());
    json_each (given, deps) {
        if (!add_one(visit, request, given, error)) {
            g_prefix_error(error, "deps: ");
            return false;
        }
    }
    return true;
}
