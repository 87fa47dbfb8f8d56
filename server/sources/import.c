#include "server/sources/import.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "server/sources/lfs.h"
#include "server/sources/url.h"

#include <git2/sys/repository.h>
#include <string.h>

#define MAX_NESTING 8
#define MAX_SUBMODULES 1000

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_index, git_index_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(git_buf, git_buf_dispose)

/* What all the repositories of one import add to. */
typedef struct {
    GPtrArray *blobs;
    json_t *submodules;
    const json_t *wanted;
    bool left_some_out;
    int64_t entries;
} Totals;

typedef struct {
    Mirror *mirror;
    Totals *totals;
    const char *place; /* of this repository in the whole tree */
    int nesting;
    json_t *settings; /* .gitmodules and .lfsconfig */
    GArray *large_files;
} Import;

static bool import_repository(Import *import, const char *commit, Digest *digest, GError **error);

static bool keep(const Import *import, GBytes *contents, Digest *digest, GError **error)
{
    Store *store = import->mirror->visit->storage->store;
    size_t size = g_bytes_get_size(contents);
    *digest = digest_of(g_bytes_get_data(contents, NULL), size);
    g_ptr_array_add(import->totals->blobs, g_strdup(digest->hex));
    return store_size(store, digest) == (int64_t)size || store_put(store, contents, digest, error);
}

static bool read_settings(Import *import, const git_tree *root, const char *name, GError **error)
{
    const git_tree_entry *entry = git_tree_entry_byname(root, name);
    if (!entry || git_tree_entry_type(entry) != GIT_OBJECT_BLOB)
        return true;
    g_autofree char *blob = g_strconcat("--blob=", git_oid_tostr_s(git_tree_entry_id(entry)), NULL);
    g_autoptr(GBytes) list =
        git_program_run(&import->mirror->git, WORDS("config", "--no-includes", "--null", "--list", blob), NULL, error);
    if (!list) {
        g_prefix_error(error, "%s: ", name);
        return false;
    }
    size_t size;
    const char *text = g_bytes_get_data(list, &size);
    for (size_t at = 0; at < size; at += strlen(text + at) + 1) {
        g_auto(GStrv) pair = g_strsplit(text + at, "\n", 2);
        if (pair[0] && pair[1])
            json_object_set_new(import->settings, pair[0], json_string(pair[1]));
    }
    return true;
}

static const char *submodule_setting(const Import *import, const char *path, const char *name)
{
    json_each_member (key, import->settings) {
        if (g_str_has_prefix(key, "submodule.") && g_str_has_suffix(key, ".path") &&
            g_str_equal(json_text(import->settings, key), path)) {
            g_autofree char *wanted = g_strdup_printf("%.*s%s", (int)(strlen(key) - strlen("path")), key, name);
            return json_text(import->settings, wanted);
        }
    }
    return NULL;
}

/* A submodule is wanted too where one inside it is named. */
static bool is_wanted(Totals *totals, const char *place)
{
    bool wanted = !totals->wanted || json_is_true(totals->wanted);
    json_each (pattern, totals->wanted)
        wanted |= path_matches(json_string_value(pattern), place) || path_below(json_string_value(pattern), place);
    totals->left_some_out |= !wanted;
    return wanted;
}

static bool import_submodule(const Import *import, const char *path, const git_oid *id, Digest *digest, GError **error)
{
    const char *given = submodule_setting(import, path, "url");
    g_autofree char *place = path_join(import->place, path);
    /* git too leaves an empty folder for these. */
    if (!given || g_strcmp0(submodule_setting(import, path, "update"), "none") == 0 ||
        !is_wanted(import->totals, place)) {
        g_autoptr(GBytes) empty = g_bytes_new_static("", 0);
        return keep(import, empty, digest, error);
    }
    if (import->nesting == MAX_NESTING || json_array_size(import->totals->submodules) == MAX_SUBMODULES)
        return fail(error, FARM_ERROR_TOO_LARGE, "'%s' passes the limit of %d submodules, %d deep", path,
                    MAX_SUBMODULES, MAX_NESTING);
    g_autofree char *pinned = g_strdup(git_oid_tostr_s(id));
    g_autofree char *url = url_of_submodule(import->mirror->url, given, error);
    g_autoptr(Mirror) mirror = url ? mirror_open_with(import->mirror->visit, url, WORDS(pinned), false, error) : NULL;
    g_autofree char *commit = mirror ? mirror_resolve(mirror, pinned, NULL, error) : NULL;
    if (commit) {
        json_array_append_new(import->totals->submodules,
                              json_pack("{ss ss so}", "git", url, "commit", commit, "path", json_from_bytes(place)));
        if (import_repository(&(Import){mirror, import->totals, place, import->nesting + 1}, commit, digest, error))
            return true;
    }
    if (!commit && error && *error) {
        g_autofree char *reason = (*error)->message;
        (*error)->message = g_strconcat(reason, "; the manifest's \"submodules\" can leave it out", NULL);
    }
    g_prefix_error(error, "submodule '%s'%s%s: ", path, url ? " from " : "", url ? url : "");
    return false;
}

static bool import_file(const Import *import, const char *path, git_blob *blob, Digest *digest, GError **error)
{
    int64_t size;
    const char *filter = NULL;
    if (lfs_parse_pointer(git_blob_rawcontent(blob), git_blob_rawsize(blob), digest, &size) &&
        git_attr_get(&filter, import->mirror->repository, GIT_ATTR_CHECK_INDEX_ONLY, path, "filter") == 0 &&
        git_attr_value(filter) == GIT_ATTR_VALUE_STRING && g_str_equal(filter, "lfs")) {
        g_array_append_vals(import->large_files, &(LargeFile){*digest, size, g_strdup(path)}, 1);
        return true;
    }
    g_auto(git_buf) filtered = {0};
    git_blob_filter_options options = {GIT_BLOB_FILTER_OPTIONS_VERSION, GIT_BLOB_FILTER_NO_SYSTEM_ATTRIBUTES};
    if (git_blob_filter(&filtered, blob, path, &options) < 0)
        return mirror_fail(error);
    g_autoptr(GBytes) contents = g_bytes_new_static(filtered.ptr, filtered.size);
    return keep(import, contents, digest, error);
}

static bool import_folder(const Import *import, const char *path, const git_tree *tree, Digest *digest, GError **error);

static bool import_entry(const Import *import, const char *path, const git_tree_entry *entry, GPtrArray *entries,
                         GError **error)
{
    git_filemode_t mode = git_tree_entry_filemode(entry);
    g_autoptr(git_object) object = NULL;
    if (mode != GIT_FILEMODE_COMMIT && git_tree_entry_to_object(&object, import->mirror->repository, entry) < 0)
        return mirror_fail(error);
    if (mode == GIT_FILEMODE_LINK) {
        const git_blob *blob = (git_blob *)object;
        g_autofree char *target = g_strndup(git_blob_rawcontent(blob), git_blob_rawsize(blob));
        return tree_entries_add(entries, TREE_LINK, path_name(path), target);
    }
    Digest digest;
    TreeKind kind = mode == GIT_FILEMODE_BLOB              ? TREE_FILE
                    : mode == GIT_FILEMODE_BLOB_EXECUTABLE ? TREE_EXECUTABLE
                                                           : TREE_FOLDER;
    bool imported = !object               ? import_submodule(import, path, git_tree_entry_id(entry), &digest, error)
                    : kind == TREE_FOLDER ? import_folder(import, path, (git_tree *)object, &digest, error)
                                          : import_file(import, path, (git_blob *)object, &digest, error);
    return imported && tree_entries_add(entries, kind, path_name(path), digest.hex);
}

static bool import_folder(const Import *import, const char *path, const git_tree *tree, Digest *digest, GError **error)
{
    g_autoptr(GPtrArray) entries = tree_entries_new();
    for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
        g_autofree char *child = path_join(path, git_tree_entry_name(entry));
        if (!import_entry(import, child, entry, entries, error))
            return false;
    }
    g_autoptr(GBytes) encoded = tree_encode(entries);
    return keep(import, encoded, digest, error);
}

/* A few objects can name each other so often that they stand for more files than fit in memory. */
static int count_entry(const char *folder, const git_tree_entry *entry, void *context)
{
    Totals *totals = context;
    const char *name = git_tree_entry_name(entry);
    g_autofree char *path = g_strconcat(folder, name, NULL);
    bool fits = path_is_name(name) && path_is_inside(path) && g_ascii_strcasecmp(name, ".git") != 0;
    return fits && ++totals->entries <= MAX_TREE_ENTRIES ? 0 : GIT_EUSER;
}

static void large_file_clear(void *file)
{
    g_free(((LargeFile *)file)->path);
}

static bool import_repository(Import *import, const char *commit, Digest *digest, GError **error)
{
    git_repository *repository = import->mirror->repository;
    g_autofree char *name = g_strconcat(commit, "^{tree}", NULL);
    g_autoptr(git_object) object = NULL;
    g_autoptr(git_index) index = NULL;
    if (git_revparse_single(&object, repository, name) < 0)
        return mirror_fail(error);
    const git_tree *root = (git_tree *)object;
    if (git_tree_walk(root, GIT_TREEWALK_PRE, count_entry, import->totals) < 0)
        return fail(error, FARM_ERROR_SOURCE,
                    "commit %s holds a name such as '.git' or '..', a path past the limits, or more than %d files",
                    commit, MAX_TREE_ENTRIES);
    /* Without a work tree, libgit2 finds .gitattributes in the index. */
    if (git_index_new(&index) < 0 || git_index_read_tree(index, root) < 0 ||
        git_repository_set_index(repository, index) < 0)
        return mirror_fail(error);
    g_autoptr(json_t) settings = json_object();
    g_autoptr(GArray) large_files = g_array_new(false, false, sizeof(LargeFile));
    g_array_set_clear_func(large_files, large_file_clear);
    import->settings = settings;
    import->large_files = large_files;
    return read_settings(import, root, ".gitmodules", error) && read_settings(import, root, ".lfsconfig", error) &&
           import_folder(import, "", root, digest, error) &&
           lfs_fetch(import->mirror, json_text(settings, "lfs.url"), large_files, error);
}

static json_t *recall(const Mirror *mirror, const char *topic)
{
    g_autoptr(json_t) earlier = notes_recall_tree(mirror->visit, mirror->folder, topic);
    json_each (submodule, json_object_get(earlier, "submodules"))
        if (!visit_allows(mirror->visit, RULE_GIT, json_text_or(submodule, "git", ""), NULL))
            return NULL;
    return g_steal_pointer(&earlier);
}

json_t *import_commit(Mirror *mirror, const char *commit, const json_t *wanted, GError **error)
{
    const Visit *visit = mirror->visit;
    g_autofree char *choice = wanted && !json_is_true(wanted) ? json_canonical(wanted) : NULL;
    g_autofree char *topic = g_strconcat(commit, choice, NULL);
    g_autoptr(json_t) earlier = recall(mirror, topic);
    if (earlier)
        return g_steal_pointer(&earlier);
    g_autoptr(GPtrArray) blobs = text_list_new();
    g_autoptr(json_t) submodules = json_array();
    Totals totals = {blobs, submodules, wanted};
    Digest root;
    visit_announce(visit, mirror->url, NULL);
    if (!import_repository(&(Import){mirror, &totals, ""}, commit, &root, error) ||
        !storage_grant(visit->storage, visit->namespace, BUILDS_SCOPE, blobs, error))
        return NULL;
    json_t *imported = json_pack("{ss sO}", "tree", root.hex, "submodules", submodules);
    notes_keep(mirror->folder, topic, imported);
    if (choice && !totals.left_some_out)
        notes_keep(mirror->folder, commit, imported);
    return imported;
}
