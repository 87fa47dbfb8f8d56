#include "server/sources/deps.h"

#include "common/project/lock.h"
#include "server/sources/download.h"
#include "server/sources/mirror.h"
#include "server/sources/source.h"
#include "server/sources/url.h"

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

/* Replaces `tree` by its folder `subdir`. */
static bool descend(const Visit *visit, Digest *tree, const char *subdir, GError **error)
{
    if (g_str_equal(subdir, "."))
        return true;
    g_autoptr(GPtrArray) listing = storage_list_tree(visit->storage, visit->namespace, tree, error);
    const TreeEntry *entry = listing ? tree_entries_find(listing, subdir) : NULL;
    if (!entry || entry->kind != TREE_FOLDER)
        return listing && fail(error, FARM_ERROR_INVALID, "subdir: the dependency has no folder '%s'", subdir);
    *tree = entry->digest;
    return true;
}

static bool place(const Visit *visit, json_t *request, const json_t *given, Digest *tree, GError **error)
{
    Digest root;
    const char *path = json_text(given, "path");
    if (!json_digest(request, "tree", &root, error) || !descend(visit, tree, json_text_or(given, "subdir", "."), error))
        return false;
    /* Knowing a folder's digest must not be enough to read it. */
    g_autoptr(GPtrArray) listing = storage_list_tree(visit->storage, visit->namespace, &root, error);
    g_autoptr(GPtrArray) folders = text_list_new();
    return listing && graft_into(&(Graft){visit->storage->store, path, tree->hex, folders}, &root, path, error) &&
           storage_grant(visit->storage, visit->namespace, BUILDS_SCOPE, folders, error) &&
           json_object_set_new(request, "tree", json_string(root.hex)) == 0;
}

static json_t *find_refs(const Visit *visit, const json_t *source, const json_t *pin, GError **error)
{
    if (pin)
        return json_object_get(pin, "refs") ? json_deep_copy(json_object_get(pin, "refs")) : json_object();
    g_autoptr(Mirror) mirror = mirror_open(visit, json_text(source, "git"), error);
    return mirror ? mirror_describe_ref(mirror, json_text(source, "ref"), json_text(source, "commit")) : NULL;
}

static bool add_repository(const Visit *visit, json_t *request, const json_t *given, const json_t *pin, GError **error)
{
    const char *git = json_text(given, "git"), *ref = json_text(given, "ref"), *path = json_text(given, "path");
    g_autoptr(json_t) wanted = json_pack("{ss ss}", "git", git, "ref", json_text_or(pin, "commit", ref));
    g_autoptr(json_t) source = source_resolve(visit, wanted, json_object_get(given, "submodules"), error);
    json_t *refs = source ? find_refs(visit, source, pin, error) : NULL;
    if (!refs)
        return false;
    json_t *deps = json_object_get(request, "deps");
    json_array_append_new(deps, json_pack("{ss ss ss ss* so}", "git", git, "ref", ref, "commit",
                                          json_text(source, "commit"), "path", path, "refs", refs));
    json_each (submodule, json_object_get(source, "submodules"))
        json_array_append_new(
            deps, json_pack("{ss ss}", "git", json_text(submodule, "git"), "commit", json_text(submodule, "commit")));
    Digest tree;
    return !path || (json_digest(source, "tree", &tree, error) && place(visit, request, given, &tree, error));
}

/* One without a path is downloaded only if the build asks for it. */
static bool add_file(const Visit *visit, json_t *request, json_t *given, GError **error)
{
    Digest expected, tree;
    g_autofree char *url = url_of_file(json_text(given, "url"), error);
    if (!url || !json_digest(given, "sha256", &expected, error))
        return false;
    g_autofree char *bare = g_strndup(url, strcspn(url, "?"));
    g_autoptr(GError) cause = NULL;
    const char *path = json_text(given, "path");
    if (!visit_allows(visit, RULE_URL, bare, &cause) ||
        (path && !download_archive(visit, url, &expected, &tree, &cause))) {
        g_prefix_error(&cause, "%s: ", bare);
        return fail_as(error, error_is(cause, FARM_ERROR_NOT_FOUND) ? FARM_ERROR_SOURCE : error_code(cause), &cause);
    }
    json_array_append(json_object_get(request, "deps"), given);
    return !path || place(visit, request, given, &tree, error);
}

bool deps_add(const Visit *visit, json_t *request, const json_t *lock, GError **error)
{
    const json_t *deps = json_object_get(json_object_get(request, "settings"), "deps");
    if (json_array_size(deps) > MAX_DEPS)
        return fail(error, FARM_ERROR_TOO_LARGE, "deps: a job may have at most %d", MAX_DEPS);
    json_object_set_new(request, "deps", json_array());
    json_each (given, deps) {
        if (!(json_text(given, "url")
                  ? add_file(visit, request, given, error)
                  : add_repository(visit, request, given, lock_find_dependency(lock, given), error))) {
            g_prefix_error(error, "deps: ");
            return false;
        }
    }
    return true;
}
