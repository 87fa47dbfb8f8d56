#include "client/folder/snapshot.h"

#include "client/folder/ignore.h"
#include "common/bounds.h"
#include "common/fs.h"
#include "common/path.h"

#include <errno.h>

typedef struct {
    Snapshot *snapshot;
    const char *root;
    GPtrArray *left_out; /* relative to the root */
    DigestMemo *memo;
} Walk;

/* The rules in force, and the folder that they take paths from. A checkout within a checkout has its own. */
typedef struct {
    Ignore *ignore;
    const char *base;
} Rules;

static bool add_folder(const Walk *walk, Rules rules, int folder, const char *path, Digest *digest, bool *keep,
                       GError **error);

static bool add_subfolder(const Walk *walk, Rules rules, int parent, const char *path, Digest *digest, bool *keep,
                          GError **error)
{
    auto_fd int folder = fs_open_folder(parent, path_name(path), error);
    if (folder < 0)
        return false;
    struct stat status;
    if (fstatat(folder, ".git", &status, AT_SYMLINK_NOFOLLOW) < 0)
        return add_folder(walk, rules, folder, path, digest, keep, error);
    g_autofree char *absolute = path_join(walk->root, path);
    g_autoptr(Ignore) own = ignore_open(absolute, error);
    return own && add_folder(walk, (Rules){own, path}, folder, path, digest, keep, error);
}

static bool add_entry(const Walk *walk, Rules rules, int folder, const char *path, GPtrArray *entries, GError **error)
{
    const char *name = path_name(path);
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || fail_errno(error, "cannot read '%s'", path);
    if (g_str_equal(name, ".git") || g_strv_contains(text_list_words(walk->left_out), path) ||
        ignore_applies(rules.ignore, path_below(path, rules.base), S_ISDIR(status.st_mode)))
        return true;
    if (!path_is_inside(path) || walk->snapshot->listing->len == MAX_TREE_ENTRIES)
        return fail(
            error, FARM_ERROR_TOO_LARGE,
            "'%.200s' passes the limit of %d folders or %d bytes in a path, or of %d files; add it to .gitignore", path,
            MAX_TREE_DEPTH, MAX_PATH_LENGTH, MAX_TREE_ENTRIES);

    Digest digest = {0};
    g_autofree char *target = NULL;
    TreeKind kind = S_ISDIR(status.st_mode)    ? TREE_FOLDER
                    : S_ISLNK(status.st_mode)  ? TREE_LINK
                    : status.st_mode & S_IXUSR ? TREE_EXECUTABLE
                                               : TREE_FILE;
    bool keep = kind == TREE_LINK || S_ISREG(status.st_mode);
    if (kind == TREE_FOLDER) {
        if (!add_subfolder(walk, rules, folder, path, &digest, &keep, error))
            return false;
    } else if (kind == TREE_LINK) {
        target = fs_read_link(folder, name, error);
        if (!target)
            return false;
    } else if (keep) {
        if (status.st_size > MAX_BLOB_SIZE)
            return fail(error, FARM_ERROR_TOO_LARGE,
                        "'%s' passes the limit of 64 GiB for one file; add it to .gitignore", path);
        if (!digest_memo_get(walk->memo, walk->snapshot->folder, path, &status, &digest, error))
            return false;
        offer_add_file(walk->snapshot->offer, &digest, walk->snapshot->folder, path);
    }
    if (keep) {
        tree_entries_add(entries, kind, name, target ? target : digest.hex);
        tree_entries_add(walk->snapshot->listing, kind, path, target ? target : digest.hex);
    }
    return true;
}

static bool add_folder(const Walk *walk, Rules rules, int folder, const char *path, Digest *digest, bool *keep,
                       GError **error)
{
    g_autoptr(GPtrArray) names = fs_list(folder, path, error);
    g_autoptr(GPtrArray) entries = tree_entries_new();
    if (!names)
        return false;
    strv_each (name, names->pdata) {
        g_autofree char *child = path_join(path, name);
        if (!add_entry(walk, rules, folder, child, entries, error))
            return false;
    }
    /* A folder of nothing but ignored files came from a local build, and must not make the tree another one. */
    *keep = entries->len > 0 || names->len == 0;
    g_autoptr(GBytes) encoded = tree_encode(entries);
    *digest = digest_of(g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded));
    offer_add_bytes(walk->snapshot->offer, digest, encoded);
    return true;
}

Snapshot *snapshot_take(const char *folder, Words left_out, DigestMemo *memo, GError **error)
{
    g_autoptr(Snapshot) snapshot = g_new(Snapshot, 1);
    *snapshot = (Snapshot){
        .listing = tree_entries_new(), .offer = offer_new(), .folder = fs_open_folder(AT_FDCWD, folder, error)};
    g_autofree char *root = fs_real_path(folder);
    g_autoptr(Ignore) ignore = snapshot->folder < 0 ? NULL : ignore_open(root, error);
    if (!ignore)
        return NULL;
    g_autoptr(GPtrArray) relative = text_list_new();
    strv_each (path, left_out) {
        g_autofree char *real = fs_real_path(path);
        if (real && path_below(real, root))
            text_list_add_once(relative, path_below(real, root));
    }
    bool keep;
    Walk walk = {snapshot, root, relative, memo};
    return add_folder(&walk, (Rules){ignore, ""}, snapshot->folder, "", &snapshot->root, &keep, error)
               ? g_steal_pointer(&snapshot)
               : NULL;
}

void snapshot_free(Snapshot *snapshot)
{
    g_ptr_array_unref(snapshot->listing);
    offer_free(snapshot->offer);
    fd_close(&snapshot->folder);
    g_free(snapshot);
}
