#include "server/sources/source.h"

#include "common/base/bounds.h"
#include "common/content/history.h"
#include "server/sources/import.h"
#include "server/sources/url.h"

#include <string.h>

#define MAX_DEPS 100

static json_t *resolve(const Visit *visit, const char *url, const char *ref, const char *expected, GError **error)
{
    g_autoptr(Mirror) mirror = mirror_open(visit, url, error);
    g_autofree char *commit = mirror ? mirror_resolve(mirror, ref, expected, error) : NULL;
    if (commit && expected && !g_str_equal(commit, expected))
        return fail_null(error, FARM_ERROR_INCOMPLETE, "'%s' is now at %s, and not at the commit asked for", ref,
                         commit);
    g_autoptr(json_t) imported = commit ? import_commit(mirror, commit, error) : NULL;
    json_t *source = imported ? json_pack("{ss ss ss}", "git", url, "ref", ref, "commit", commit) : NULL;
    json_object_update(source, imported);
    return source;
}

json_t *source_resolve(const Visit *visit, const json_t *wanted, GError **error)
{
    strv_each (key, WORDS("git", "ref", "commit"))
        if (!json_text(wanted, key) && (json_object_get(wanted, key) || g_str_equal(key, "git")))
            return fail_null(error, FARM_ERROR_INVALID, "a git source's '%s' must be text", key);
    g_autofree char *url = url_normalise(json_text(wanted, "git"), error);
    const char *commit = json_text(wanted, "commit");
    json_t *source =
        url ? resolve(visit, url, json_text_or(wanted, "ref", commit ? commit : "HEAD"), commit, error) : NULL;
    if (url && !source)
        g_prefix_error(error, "%s: ", url);
    return source;
}

static bool store(const Visit *visit, GBytes *history, Digest *digest, GError **error)
{
    return history && store_put(visit->storage->store, history, digest, error) &&
           storage_grant_with(visit->storage, visit->namespace, BUILDS_SCOPE, WORDS(digest->hex), 1, NULL, NULL, error);
}

/* An import that was remembered did not open its submodules' mirrors, so one may have been removed since. */
static Mirror *open_at_commit(const Visit *visit, const json_t *source, GError **error)
{
    g_autoptr(Mirror) mirror = mirror_open(visit, json_text(source, "git"), error);
    g_autofree char *commit = mirror ? mirror_resolve(mirror, json_text(source, "commit"), NULL, error) : NULL;
    return commit ? g_steal_pointer(&mirror) : NULL;
}

bool source_store_history(const Visit *visit, const json_t *source, Digest *digest, GError **error)
{
    g_autoptr(Mirror) mirror = open_at_commit(visit, source, error);
    g_autoptr(GBytes) history =
        mirror ? history_of_commit(&mirror->git, json_text(source, "commit"), false, error) : NULL;
    return store(visit, history, digest, error);
}

static bool store_dependency(const Visit *visit, const json_t *source, Digest *digest, GError **error)
{
    g_autoptr(Mirror) mirror = open_at_commit(visit, source, error);
    if (!mirror)
        return false;
    const char *commit = json_text(source, "commit");
    g_autofree char *ref = mirror_full_name(mirror, json_text_or(source, "ref", commit));
    g_autofree char *topic = g_strjoin(" ", "dependency", commit, ref, NULL);
    g_autoptr(json_t) earlier = mirror_recall(mirror, topic);
    int64_t size;
    if (json_digest(earlier, "history", digest, NULL) &&
        storage_size(visit->storage, visit->namespace, digest, &size, NULL) && size >= 0)
        return true;
    g_autoptr(GBytes) history = history_of_dependency(&mirror->git, commit, ref, error);
    if (!store(visit, history, digest, error))
        return false;
    g_autoptr(json_t) note = json_pack("{ss}", "history", digest->hex);
    mirror_note(mirror, topic, note);
    return true;
}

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
    if (!store_dependency(visit, source, &history, error))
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

bool source_add_deps(const Visit *visit, json_t *request, GError **error)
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
