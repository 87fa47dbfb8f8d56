#include "client/cache/unpack.h"

#include "client/cache/chunker.h"
#include "client/cache/walk.h"
#include "common/path.h"
#include "common/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MAX_WRITERS 8

/* What becomes of one item. */
typedef struct {
    bool has_contents; /* the file here is the listed one */
    bool is_done;      /* and has its mode and time, too */
    GArray *parts;     /* of a file that has been written, and its status then */
    struct stat status;
    GError *error;
} Fate;

struct Unpacker {
    int root;
    const GArray *items;
    Store *chunks;
    DigestMemo *memo;
    Chunker *chunker;
    GHashTable *needed;
    Fate *fates;
    mode_t umask;
};

/* A listing goes folder by folder, so the last item's folder is mostly the next one's. */
typedef struct {
    char *path;
    int fd;
} Parent;

static void parent_clear(Parent *parent)
{
    g_clear_pointer(&parent->path, g_free);
    fd_close(&parent->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Parent, parent_clear)

static bool enter_parent(Parent *parent, int root, const char *path, GError **error)
{
    g_autofree char *above = g_path_get_dirname(path);
    if (parent->fd >= 0 && g_str_equal(parent->path, above))
        return true;
    parent_clear(parent);
    *parent = (Parent){g_steal_pointer(&above), fs_open_parent_inside(root, path, false, error)};
    return parent->fd >= 0;
}

static bool has_chunks(const Listed *item, const GArray *parts)
{
    bool same = parts && parts->len == listed_chunk_count(item);
    for (size_t i = 0; same && i < parts->len; i++)
        same =
            memcmp(item->value + i * DIGEST_LENGTH, g_array_index(parts, FilePart, i).digest.hex, DIGEST_LENGTH) == 0;
    return same;
}

static bool has_metadata(const Unpacker *unpacker, const Listed *item, const struct stat *status)
{
    return (status->st_mode & 07777) == (item->mode & ~unpacker->umask) &&
           status->st_mtim.tv_sec == item->modified.tv_sec && status->st_mtim.tv_nsec == item->modified.tv_nsec;
}

static bool keep_if_needed(const Chunk *chunk, void *context, GError **error)
{
    Unpacker *unpacker = context;
    if (!unpacker_needs(unpacker, chunk->digest.hex) || store_size(unpacker->chunks, &chunk->digest) >= 0)
        return true;
    g_autoptr(GBytes) contents = g_bytes_new_static(chunk->data, chunk->size);
    return store_put(unpacker->chunks, contents, &(Digest){0}, error);
}

/* The fate's status is that of what is here now, or all zeros. */
static bool plan_file(Unpacker *unpacker, int parent, const Listed *item, Fate *fate, GError **error)
{
    struct stat *status = &fate->status;
    /* Setting the times of a file with a second name would change it elsewhere too. */
    bool may_stay = S_ISREG(status->st_mode) && status->st_size == item->size && status->st_nlink == 1 &&
                    status->st_uid == geteuid();
    g_autoptr(GArray) parts = may_stay ? chunker_list(unpacker->chunker, parent, item->path, status, NULL) : NULL;
    fate->has_contents = has_chunks(item, parts);
    fate->is_done = fate->has_contents && has_metadata(unpacker, item, status);
    if (fate->has_contents)
        return true;
    size_t count = listed_chunk_count(item);
    for (size_t i = 0; i < count; i++)
        g_hash_table_add(unpacker->needed, g_strdup(listed_chunk(item, i).hex));
    auto_fd int fd =
        count > 1 && S_ISREG(status->st_mode) ? fs_open_file_inside(parent, path_name(item->path), status, NULL) : -1;
    return fd < 0 || chunker_cut(unpacker->chunker, fd, item->path, keep_if_needed, unpacker, error);
}

/* `listed` holds the earlier items by path. A folder among them takes the place of whatever is in its way.
 * Sets `*status` where something is at the item's path. */
static bool check_place(const Unpacker *unpacker, GHashTable *listed, Parent *parent, const Listed *item,
                        struct stat *status, GError **error)
{
    if (walk_is_repository(item->path) || g_hash_table_contains(listed, item->path))
        return fail(error, FARM_ERROR_FORBIDDEN, "refusing an entry that holds '%s' twice, or in the repository",
                    item->path);
    g_autofree char *above = g_path_get_dirname(item->path);
    const Listed *folder = g_hash_table_lookup(listed, above);
    if (folder && folder->kind != LISTED_FOLDER)
        return fail(error, FARM_ERROR_FORBIDDEN, "refusing an entry that holds '%s' below a link or a file",
                    item->path);
    g_autoptr(GError) cause = NULL;
    if (!enter_parent(parent, unpacker->root, item->path, &cause))
        return folder || error_is(cause, FARM_ERROR_NOT_FOUND) || fail_with(error, &cause);
    return item->kind == LISTED_FOLDER || fstatat(parent->fd, path_name(item->path), status, AT_SYMLINK_NOFOLLOW) < 0 ||
           !S_ISDIR(status->st_mode) ||
           fail(error, FARM_ERROR_INVALID, "'%s' is a folder here, and not in the entry; remove it first", item->path);
}

Unpacker *unpacker_plan(int root, const GArray *items, Store *chunks, DigestMemo *memo, GError **error)
{
    g_autoptr(Unpacker) unpacker = g_new(Unpacker, 1);
    *unpacker = (Unpacker){root,
                           items,
                           chunks,
                           memo,
                           chunker_new(memo),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                           g_new0(Fate, items->len),
                           umask(0)};
    umask(unpacker->umask);
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    g_auto(Parent) parent = {NULL, -1};
    for (unsigned i = 0; i < items->len; i++) {
        Listed *item = &g_array_index(items, Listed, i);
        Fate *fate = &unpacker->fates[i];
        if (!check_place(unpacker, listed, &parent, item, &fate->status, error) ||
            (item->kind == LISTED_FILE && !plan_file(unpacker, parent.fd, item, fate, error)))
            return NULL;
        g_hash_table_insert(listed, (char *)item->path, item);
    }
    return g_steal_pointer(&unpacker);
}

bool unpacker_needs(const Unpacker *unpacker, const char *digest)
{
    return g_hash_table_contains(unpacker->needed, digest);
}

static bool set_metadata(const Unpacker *unpacker, int fd, const Listed *item, GError **error)
{
    return (fchmod(fd, item->mode & ~unpacker->umask) == 0 &&
            futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, item->modified}) == 0) ||
           fail_errno(error, "cannot set the mode and time of '%s'", item->path);
}

static bool set_metadata_at(const Unpacker *unpacker, const Listed *item, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(unpacker->root, item->path, false, error);
    if (parent < 0)
        return false;
    auto_fd int fd = openat(parent, path_name(item->path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? fail_errno(error, "cannot open '%s'", item->path) : set_metadata(unpacker, fd, item, error);
}

/* Its time is the listed one only until someone writes to it. */
static void note_written(int parent, const Listed *item, ino_t inode, GArray *parts, Fate *fate)
{
    if (fstatat(parent, path_name(item->path), &fate->status, AT_SYMLINK_NOFOLLOW) == 0 &&
        fate->status.st_ino == inode && memcmp(&fate->status.st_mtim, &item->modified, sizeof item->modified) == 0)
        fate->parts = g_array_ref(parts);
}

static bool write_file(const Unpacker *unpacker, const Listed *item, Fate *fate, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(unpacker->root, item->path, true, error);
    g_autoptr(TempFile) temp = parent < 0 ? NULL : temp_file_new_unnamed(parent, 0600, error);
    if (!temp)
        return false;
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(FilePart));
    size_t count = listed_chunk_count(item);
    for (size_t i = 0; i < count; i++) {
        Digest digest = listed_chunk(item, i);
        int64_t size = store_size(unpacker->chunks, &digest);
        if (!store_copy_to(unpacker->chunks, &digest, temp_file_fd(temp), item->path, error))
            return false;
        if (size > 0 && size <= MAX_CHUNK_SIZE)
            g_array_append_vals(parts, &(FilePart){digest, (uint32_t)size}, 1);
    }
    struct stat written = {0};
    fstat(temp_file_fd(temp), &written);
    if (!set_metadata(unpacker, temp_file_fd(temp), item, error) ||
        !temp_file_commit(temp, parent, path_name(item->path), error))
        return false;
    if (parts->len == count)
        note_written(parent, item, written.st_ino, parts, fate);
    return true;
}

static bool write_link(int parent, const Listed *item)
{
    const char *name = path_name(item->path);
    return (unlinkat(parent, name, 0) == 0 || errno == ENOENT) && symlinkat(item->value, parent, name) == 0 &&
           utimensat(parent, name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, item->modified}, AT_SYMLINK_NOFOLLOW) ==
               0;
}

/* It stays writable until all that it holds is in. */
static bool write_folder(int parent, const Listed *item)
{
    const char *name = path_name(item->path);
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode))
        return (status.st_mode & 0700) == 0700 ||
               fchmodat(parent, name, status.st_mode | 0700, AT_SYMLINK_NOFOLLOW) == 0;
    return (unlinkat(parent, name, 0) == 0 || errno == ENOENT) && mkdirat(parent, name, item->mode | 0700) == 0;
}

static bool write_folder_or_link(const Unpacker *unpacker, const Listed *item, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(unpacker->root, item->path, true, error);
    return parent >= 0 && ((item->kind == LISTED_LINK ? write_link(parent, item) : write_folder(parent, item)) ||
                           fail_errno(error, "cannot write '%s'", item->path));
}

static void settle_file(void *data, void *context)
{
    const Unpacker *unpacker = context;
    Fate *fate = data;
    const Listed *item = &g_array_index(unpacker->items, Listed, fate - unpacker->fates);
    if (fate->has_contents)
        set_metadata_at(unpacker, item, &fate->error);
    else
        write_file(unpacker, item, fate, &fate->error);
}

/* Remembering what they hold spares the next save from reading them. */
static bool write_files(const Unpacker *unpacker, GError **error)
{
    const GArray *items = unpacker->items;
    GThreadPool *writers =
        g_thread_pool_new(settle_file, (void *)unpacker, (int)MIN(g_get_num_processors(), MAX_WRITERS), false, NULL);
    for (unsigned i = 0; i < items->len; i++)
        if (g_array_index(items, Listed, i).kind == LISTED_FILE && !unpacker->fates[i].is_done)
            g_thread_pool_push(writers, &unpacker->fates[i], NULL);
    g_thread_pool_free(writers, false, true);
    for (Fate *fate = unpacker->fates; fate < unpacker->fates + items->len; fate++) {
        if (fate->error)
            return fail_with(error, &fate->error);
        if (fate->parts)
            digest_memo_keep_parts(unpacker->memo, &fate->status, g_get_real_time(), fate->parts);
    }
    return true;
}

bool unpacker_write(const Unpacker *unpacker, GError **error)
{
    const GArray *items = unpacker->items;
    for (unsigned i = 0; i < items->len; i++) {
        const Listed *item = &g_array_index(items, Listed, i);
        if (item->kind != LISTED_FILE && !write_folder_or_link(unpacker, item, error))
            return false;
    }
    if (!write_files(unpacker, error))
        return false;
    for (unsigned i = items->len; i-- > 0;) {
        const Listed *item = &g_array_index(items, Listed, i);
        /* A mount point or a shared folder may belong to someone else, and no build looks at a folder's mode. */
        if (item->kind == LISTED_FOLDER)
            set_metadata_at(unpacker, item, NULL);
    }
    return true;
}

void unpacker_free(Unpacker *unpacker)
{
    for (unsigned i = 0; i < unpacker->items->len; i++) {
        g_clear_pointer(&unpacker->fates[i].parts, g_array_unref);
        g_clear_error(&unpacker->fates[i].error);
    }
    chunker_free(unpacker->chunker);
    g_hash_table_unref(unpacker->needed);
    g_free(unpacker->fates);
    g_free(unpacker);
}
