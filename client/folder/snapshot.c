#include "client/folder/snapshot.h"

#include "client/folder/ignore.h"
#include "common/base/bounds.h"
#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

#define MAX_READERS 8
#define MAX_COPY_IN_MEMORY (4 * MIB)

/* One thread lists the folders, others look at their files, and then the first puts the digests together. */
typedef struct {
    const char *path;
    GArray *entries;       /* of TreeEntry; one that turns out to be no part of the tree loses its path */
    GPtrArray *subfolders; /* borrowed, in the order of their entries */
    bool is_empty;
    GHashTable *copies; /* of GBytes, by entry; NULL while there are none */
    GError *error;
} Folder;

typedef struct {
    Snapshot *snapshot;
    const char *root;
    GPtrArray *left_out; /* relative to the root */
    int64_t copy_since;
    DigestMemo *memo;
    struct stat outputs[2];
    GThreadPool *readers;
    unsigned count;
} Walk;

/* The rules in force, and the folder that they take paths from. A checkout within a checkout has its own. */
typedef struct {
    Ignore *ignore;
    const char *base;
} Rules;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

static void folder_free(void *data)
{
    Folder *folder = data;
    g_array_unref(folder->entries);
    g_ptr_array_unref(folder->subfolders);
    g_clear_pointer(&folder->copies, g_hash_table_unref);
    g_clear_error(&folder->error);
    g_free(folder);
}

/* For the errno of a call on a name that has just been listed. */
static bool has_vanished(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == EINVAL || errno == ESTALE;
}

/* The log of this very command is no source, and would make each build a new one. */
static bool is_own_output(const Walk *walk, const struct stat *status)
{
    for (size_t i = 0; i < G_N_ELEMENTS(walk->outputs); i++)
        if (walk->outputs[i].st_dev == status->st_dev && walk->outputs[i].st_ino == status->st_ino)
            return true;
    return false;
}

static GBytes *copy_and_map(int fd, const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    auto_fd int folder = fs_open_folder(AT_FDCWD, g_get_tmp_dir(), &cause);
    g_autoptr(TempFile) copy = folder < 0 ? NULL : temp_file_new_unnamed(folder, 0600, &cause);
    g_autoptr(GMappedFile) mapping = copy && fs_copy(fd, temp_file_fd(copy), g_get_tmp_dir(), &cause)
                                         ? g_mapped_file_new_from_fd(temp_file_fd(copy), false, &cause)
                                         : NULL;
    if (mapping)
        return g_mapped_file_get_bytes(mapping);
    return fail_null(error, FARM_ERROR_SYSTEM,
                     "'%s' keeps changing and cannot be copied: %s; add it to .gitignore, or set TMPDIR", path,
                     cause->message);
}

/* The copy of a file that something is writing to holds still until it has been uploaded. */
static bool copy_file(const Walk *walk, Folder *folder, TreeEntry *entry, GError **error)
{
    struct stat status;
    auto_fd int fd = fs_open_file_inside(walk->snapshot->folder, entry->path, &status, error);
    if (fd < 0)
        return false;
    GBytes *copy = status.st_size > MAX_COPY_IN_MEMORY ? copy_and_map(fd, entry->path, error)
                                                       : fs_read_fd(fd, entry->path, MAX_BLOB_SIZE, error);
    if (!copy)
        return false;
    entry->digest = digest_of(g_bytes_get_data(copy, NULL), g_bytes_get_size(copy));
    if (!folder->copies)
        folder->copies = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    g_hash_table_insert(folder->copies, entry, copy);
    return true;
}

static bool read_file(const Walk *walk, Folder *folder, int fd, TreeEntry *entry, GError **error)
{
    struct stat status = {0};
    if (fd >= 0 && fstatat(fd, path_name(entry->path), &status, AT_SYMLINK_NOFOLLOW) < 0 && !has_vanished())
        return fail_errno(error, "cannot read '%s'", entry->path);
    if (!S_ISREG(status.st_mode) || is_own_output(walk, &status)) {
        entry->path = NULL;
        return true;
    }
    if (status.st_size > MAX_BLOB_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE, "'%s' passes the limit of 64 GiB for one file; add it to .gitignore",
                    entry->path);
    entry->kind = status.st_mode & S_IXUSR ? TREE_EXECUTABLE : TREE_FILE;
    g_autoptr(GError) cause = NULL;
    if (fs_nanoseconds(status.st_ctim) / 1000 > walk->copy_since
            ? copy_file(walk, folder, entry, &cause)
            : digest_memo_get(walk->memo, walk->snapshot->folder, entry->path, &status, &entry->digest, &cause))
        return true;
    entry->path = NULL;
    return error_is(cause, FARM_ERROR_NOT_FOUND) || error_is(cause, FARM_ERROR_INVALID) || fail_with(error, &cause);
}

static void read_files(void *data, void *context)
{
    Folder *folder = data;
    const Walk *walk = context;
    auto_fd int fd = fs_open_folder(walk->snapshot->folder, *folder->path ? folder->path : ".", NULL);
    if (fd < 0 && !has_vanished())
        fail_errno(&folder->error, "cannot open the folder '%s'", folder->path);
    array_each (TreeEntry, entry, folder->entries)
        if (!folder->error && entry->kind == TREE_FILE)
            read_file(walk, folder, fd, entry, &folder->error);
}

static unsigned char type_of(int folder, const struct dirent *item)
{
    struct stat status;
    bool must_ask = item->d_type == DT_UNKNOWN && fstatat(folder, item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return must_ask ? IFTODT(status.st_mode) : item->d_type;
}

static Folder *list_folder(Walk *walk, Rules rules, int fd, const char *path, GError **error);

static bool list_entry(Walk *walk, Rules rules, int at, const struct dirent *item, Folder *folder, GError **error)
{
    g_autofree char *path = path_join(folder->path, item->d_name);
    unsigned char type = type_of(at, item);
    if (g_str_equal(item->d_name, ".git") || g_strv_contains(text_list_words(walk->left_out), path) ||
        ignore_applies(rules.ignore, path_below(path, rules.base), type == DT_DIR))
        return true;
    if (!path_is_inside(path) || walk->count++ == MAX_TREE_ENTRIES)
        return fail(
            error, FARM_ERROR_TOO_LARGE,
            "'%.200s' passes the limit of %d folders or %d bytes in a path, or of %d files; add it to .gitignore", path,
            MAX_TREE_DEPTH, MAX_PATH_LENGTH, MAX_TREE_ENTRIES);

    TreeEntry entry = {.kind = type == DT_DIR   ? TREE_FOLDER
                               : type == DT_LNK ? TREE_LINK
                                                : TREE_FILE,
                       .path = g_string_chunk_insert(walk->snapshot->strings, path)};
    if (entry.kind == TREE_FOLDER) {
        int fd = fs_open_folder(at, item->d_name, NULL);
        if (fd < 0)
            return has_vanished() || fail_errno(error, "cannot open the folder '%s'", path);
        Folder *subfolder = list_folder(walk, rules, fd, entry.path, error);
        if (!subfolder)
            return false;
        g_ptr_array_add(folder->subfolders, subfolder);
    } else if (entry.kind == TREE_LINK) {
        g_autofree char *target = fs_read_link(at, item->d_name, NULL);
        if (!target)
            return has_vanished() || fail_errno(error, "cannot read the link '%s'", path);
        entry.target = g_string_chunk_insert(walk->snapshot->strings, target);
    }
    g_array_append_val(folder->entries, entry);
    return true;
}

/* Takes over `fd`. The result belongs to the snapshot. */
static Folder *list_folder(Walk *walk, Rules rules, int fd, const char *path, GError **error)
{
    g_autoptr(DIR) stream = fdopendir(fd);
    struct stat status;
    g_autofree char *checkout =
        *path && fstatat(fd, ".git", &status, AT_SYMLINK_NOFOLLOW) == 0 ? path_join(walk->root, path) : NULL;
    g_autoptr(Ignore) own = checkout ? ignore_open(checkout, error) : NULL;
    if (checkout && !own)
        return NULL;

    Folder *folder = g_new(Folder, 1);
    *folder = (Folder){path, g_array_new(false, false, sizeof(TreeEntry)), g_ptr_array_new(), true};
    g_ptr_array_add(walk->snapshot->folders, folder);
    for (const struct dirent *item; stream && (errno = 0, item = readdir(stream));) {
        if (!path_is_name(item->d_name))
            continue;
        folder->is_empty = false;
        if (!list_entry(walk, own ? (Rules){own, path} : rules, fd, item, folder, error))
            return NULL;
    }
    if (!stream || (errno && errno != ENOENT))
        return fail_errno_null(error, "cannot list '%s'", path);
    g_thread_pool_push(walk->readers, folder, NULL);
    return folder;
}

/* False for a folder of nothing but ignored files. That came from a local build, and must not make the tree another. */
static bool add_folder(Snapshot *snapshot, const Folder *folder, Digest *digest)
{
    g_autofree TreeEntry *named = g_new(TreeEntry, folder->entries->len);
    g_autoptr(GPtrArray) kept = g_ptr_array_sized_new(folder->entries->len);
    for (unsigned i = 0, subfolders = 0; i < folder->entries->len; i++) {
        TreeEntry *entry = &g_array_index(folder->entries, TreeEntry, i);
        if (entry->kind == TREE_FOLDER ? !add_folder(snapshot, folder->subfolders->pdata[subfolders++], &entry->digest)
                                       : !entry->path)
            continue;
        GBytes *copy = folder->copies ? g_hash_table_lookup(folder->copies, entry) : NULL;
        if (copy)
            upload_add_bytes(snapshot->upload, &entry->digest, copy);
        else if (tree_entry_is_file(entry))
            upload_add_file(snapshot->upload, &entry->digest, snapshot->folder, entry->path);
        g_ptr_array_add(snapshot->listing, entry);
        named[i] = *entry;
        named[i].path = (char *)path_name(entry->path);
        g_ptr_array_add(kept, &named[i]);
    }
    g_autoptr(GBytes) encoded = tree_encode(kept);
    *digest = digest_of(g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded));
    upload_add_bytes(snapshot->upload, digest, encoded);
    return kept->len > 0 || folder->is_empty;
}

static bool walk_all(Walk *walk, Ignore *ignore, GError **error)
{
    Snapshot *snapshot = walk->snapshot;
    int fd = fs_open_folder(snapshot->folder, ".", error);
    if (fd < 0)
        return false;
    fstat(STDOUT_FILENO, &walk->outputs[0]);
    fstat(STDERR_FILENO, &walk->outputs[1]);
    walk->readers = g_thread_pool_new(read_files, walk, (int)MIN(g_get_num_processors(), MAX_READERS), false, NULL);
    const Folder *top = list_folder(walk, (Rules){ignore, ""}, fd, "", error);
    g_thread_pool_free(walk->readers, !top, true);
    if (!top)
        return false;
    list_each (Folder, folder, snapshot->folders)
        if (folder->error)
            return fail_with(error, &folder->error);
    add_folder(snapshot, top, &snapshot->root);
    return true;
}

Snapshot *snapshot_take(const char *folder, Words left_out, int64_t since, DigestMemo *memo, GError **error)
{
    g_autoptr(Snapshot) snapshot = g_new(Snapshot, 1);
    *snapshot = (Snapshot){.listing = g_ptr_array_new(),
                           .upload = upload_new(),
                           .folder = fs_open_folder(AT_FDCWD, folder, error),
                           .folders = g_ptr_array_new_with_free_func(folder_free),
                           .strings = g_string_chunk_new(64 * KIB)};
    g_autofree char *root = fs_real_path(folder);
    g_autoptr(Ignore) ignore = snapshot->folder < 0 ? NULL : ignore_open(root, error);
    if (!ignore)
        return NULL;
    g_autoptr(GPtrArray) paths = text_list_new();
    g_ptr_array_add(paths, folders_cache());
    g_ptr_array_add(paths, folders_settings());
    g_ptr_array_add(paths, folders_state());
    text_list_extend(paths, left_out);
    g_autoptr(GPtrArray) relative = text_list_new();
    strv_each (path, paths->pdata) {
        g_autofree char *real = fs_real_path(path);
        if (real && path_below(real, root))
            text_list_add_once(relative, path_below(real, root));
    }
    return walk_all(&(Walk){snapshot, root, relative, since ? since : INT64_MAX, memo}, ignore, error)
               ? g_steal_pointer(&snapshot)
               : NULL;
}

void snapshot_free(Snapshot *snapshot)
{
    g_ptr_array_unref(snapshot->listing);
    g_ptr_array_unref(snapshot->folders);
    g_string_chunk_free(snapshot->strings);
    upload_free(snapshot->upload);
    fd_close(&snapshot->folder);
    g_free(snapshot);
}
