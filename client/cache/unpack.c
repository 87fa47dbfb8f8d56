#include "client/cache/unpack.h"

#include "client/cache/crew.h"
#include "client/cache/walk.h"
#include "common/path.h"
#include "common/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* What is at an item's path before the restore. */
typedef enum {
    PRESENT_OTHER,
    PRESENT_OTHER_FILE,
    PRESENT_CONTENTS, /* the listed file, with another mode or time */
    PRESENT_ALL,
} Present;

struct Unpacker {
    int root;
    const GArray *items;
    Stage *stage;
    DigestMemo *memo;
    Chunker *chunker;
    Present *present;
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
    bool same = parts && parts->len == item->chunk_count;
    for (size_t i = 0; same && i < parts->len; i++)
        same = g_str_equal(listed_chunk(item, i).digest.hex, g_array_index(parts, FilePart, i).digest.hex);
    return same;
}

static bool has_metadata(const Unpacker *unpacker, const Listed *item, const struct stat *status)
{
    return (status->st_mode & 07777) == (item->mode & ~unpacker->umask) &&
           status->st_mtim.tv_sec == item->modified.tv_sec && status->st_mtim.tv_nsec == item->modified.tv_nsec;
}

/* `status` is that of what is here now, or all zeros. */
static Present compare_file(const Unpacker *unpacker, int parent, const Listed *item, struct stat *status)
{
    if (!S_ISREG(status->st_mode))
        return PRESENT_OTHER;
    /* Setting the times of a file with a second name would change it elsewhere too. */
    bool may_stay = status->st_size == item->size && status->st_nlink == 1 && status->st_uid == geteuid();
    g_autoptr(GArray) parts = may_stay ? chunker_recall(unpacker->chunker, status) : NULL;
    if (may_stay && !parts)
        parts = chunker_read(unpacker->chunker, parent, item->path, status, NULL);
    if (!has_chunks(item, parts))
        return PRESENT_OTHER_FILE;
    return has_metadata(unpacker, item, status) ? PRESENT_ALL : PRESENT_CONTENTS;
}

static bool fill_in(const Chunk *chunk, void *stage, GError **error)
{
    return stage_fill(stage, chunk, error);
}

static bool reuse_earlier(unsigned index, void *context, GError **error)
{
    const Unpacker *unpacker = context;
    const Listed *item = &g_array_index(unpacker->items, Listed, index);
    if (unpacker->present[index] != PRESENT_OTHER_FILE || item->chunk_count < 2)
        return true;
    auto_fd int fd = fs_open_file_inside(unpacker->root, item->path, &(struct stat){0}, NULL);
    return fd < 0 || chunker_cut(unpacker->chunker, fd, item->path, fill_in, unpacker->stage, error);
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

static bool plan_items(Unpacker *unpacker, GError **error)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    g_auto(Parent) parent = {NULL, -1};
    for (unsigned i = 0; i < unpacker->items->len; i++) {
        Listed *item = &g_array_index(unpacker->items, Listed, i);
        struct stat status = {0};
        if (!check_place(unpacker, listed, &parent, item, &status, error))
            return false;
        g_hash_table_insert(listed, (char *)item->path, item);
        if (item->kind != LISTED_FILE)
            continue;
        unpacker->present[i] = compare_file(unpacker, parent.fd, item, &status);
        if (unpacker->present[i] < PRESENT_CONTENTS && !stage_add(unpacker->stage, item, error))
            return false;
    }
    return true;
}

Unpacker *unpacker_plan(int root, const GArray *items, Stage *stage, DigestMemo *memo, GError **error)
{
    g_autoptr(Unpacker) unpacker = g_new(Unpacker, 1);
    *unpacker = (Unpacker){root, items, stage, memo, chunker_new(memo), g_new0(Present, items->len), umask(0)};
    umask(unpacker->umask);
    return plan_items(unpacker, error) && crew_run(items->len, reuse_earlier, unpacker, error)
               ? g_steal_pointer(&unpacker)
               : NULL;
}

static bool set_metadata(const Unpacker *unpacker, const Listed *item, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(unpacker->root, item->path, false, error);
    if (parent < 0)
        return false;
    auto_fd int fd = openat(parent, path_name(item->path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? fail_errno(error, "cannot open '%s'", item->path)
                  : fs_set_mode_and_time(fd, item->mode & ~unpacker->umask, item->modified, item->path, error);
}

/* Spares the next save from reading the file. Its time is the listed one only until someone writes to it. */
static void remember_written(DigestMemo *memo, int parent, const Listed *item, ino_t inode)
{
    struct stat status;
    if (fstatat(parent, path_name(item->path), &status, AT_SYMLINK_NOFOLLOW) < 0 || status.st_ino != inode ||
        memcmp(&status.st_mtim, &item->modified, sizeof item->modified) != 0)
        return;
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(FilePart));
    for (size_t i = 0; i < item->chunk_count; i++)
        g_array_append_vals(parts, (FilePart[]){listed_chunk(item, i)}, 1);
    digest_memo_keep_written(memo, &status, parts);
}

static bool write_file(const Unpacker *unpacker, const Listed *item, GError **error)
{
    ino_t inode;
    auto_fd int parent = fs_open_parent_inside(unpacker->root, item->path, true, error);
    if (parent < 0 || !stage_deliver(unpacker->stage, item, item->mode & ~unpacker->umask, parent, &inode, error))
        return false;
    remember_written(unpacker->memo, parent, item, inode);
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

static bool place_file(unsigned index, void *context, GError **error)
{
    const Unpacker *unpacker = context;
    const Listed *item = &g_array_index(unpacker->items, Listed, index);
    Present present = unpacker->present[index];
    return item->kind != LISTED_FILE || present == PRESENT_ALL ||
           (present == PRESENT_CONTENTS ? set_metadata(unpacker, item, error) : write_file(unpacker, item, error));
}

bool unpacker_write(const Unpacker *unpacker, GError **error)
{
    const GArray *items = unpacker->items;
    for (unsigned i = 0; i < items->len; i++) {
        const Listed *item = &g_array_index(items, Listed, i);
        if (item->kind != LISTED_FILE && !write_folder_or_link(unpacker, item, error))
            return false;
    }
    bool written = crew_run(items->len, place_file, (void *)unpacker, error);
    digest_memo_settle(unpacker->memo);
    if (!written)
        return false;
    for (unsigned i = items->len; i-- > 0;) {
        const Listed *item = &g_array_index(items, Listed, i);
        /* A mount point or a shared folder may belong to someone else, and no build looks at a folder's mode. */
        if (item->kind == LISTED_FOLDER)
            set_metadata(unpacker, item, NULL);
    }
    return true;
}

void unpacker_free(Unpacker *unpacker)
{
    chunker_free(unpacker->chunker);
    g_free(unpacker->present);
    g_free(unpacker);
}
