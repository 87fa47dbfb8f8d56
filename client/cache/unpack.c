#include "client/cache/unpack.h"

#include "client/cache/node.h"
#include "client/cache/walk.h"
#include "client/cli/cli.h"
#include "common/base/parallel_for.h"
#include "common/base/path.h"

#include <string.h>
#include <unistd.h>

/* What is at an item's path before the restore. */
typedef enum {
    PRESENT_OTHER,
    PRESENT_LINKED_FOLDER,
    PRESENT_SIMILAR,  /* a file that may share chunks with the saved one */
    PRESENT_CONTENTS, /* the saved file, with another mode or time */
    PRESENT_ALL,
} Present;

typedef struct {
    Present present;
    /* Of the file at the item's path: at first the one that is there, and later the one that was written. */
    dev_t device;
    ino_t inode;
    unsigned names_here; /* how many of the item's names that file has */
    bool has_hard_links;
} Plan;

struct Unpacker {
    const Root *root;
    const GArray *items;
    RestoreFiles *files;
    DigestMemo *memo;
    Chunker chunker;
    Plan *plans;
    mode_t umask;
};

/* An index goes folder by folder, so the last item's folder is mostly the next one's. */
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

static bool enter_parent(Parent *parent, const Root *root, const char *path, GError **error)
{
    g_autofree char *above = g_path_get_dirname(path);
    if (parent->fd >= 0 && g_str_equal(parent->path, above))
        return true;
    parent_clear(parent);
    *parent = (Parent){g_steal_pointer(&above), root_open_parent(root, path, false, error)};
    return parent->fd >= 0;
}

static bool has_metadata(const Unpacker *unpacker, const ArchiveItem *item, const struct stat *status)
{
    return (status->st_mode & 07777) == (item->mode & ~unpacker->umask) &&
           status->st_mtim.tv_sec == item->modified.tv_sec && status->st_mtim.tv_nsec == item->modified.tv_nsec;
}

static Present compare_file(const Unpacker *unpacker, const ArchiveItem *item, unsigned names_here, struct stat *status)
{
    bool same_size = status->st_size == item->size;
    /* A file with a name outside the entry would change there too, now or when a build writes to it. */
    if (!same_size || status->st_nlink != names_here || status->st_uid != geteuid())
        return same_size || item->chunk_count > 1 ? PRESENT_SIMILAR : PRESENT_OTHER;
    g_autoptr(GArray) parts = chunker_recall(&unpacker->chunker, status);
    if (!parts)
        parts = chunker_read(&unpacker->chunker, unpacker->root, item->path, status, NULL);
    g_autoptr(GArray) wanted = archive_item_parts(item);
    if (!chunker_parts_equal(wanted, parts))
        return item->chunk_count > 1 ? PRESENT_SIMILAR : PRESENT_OTHER;
    return has_metadata(unpacker, item, status) ? PRESENT_ALL : PRESENT_CONTENTS;
}

static bool fill_in(const Chunk *chunk, void *files, GError **error)
{
    return restore_files_fill(files, chunk, error);
}

static bool reuse_earlier(unsigned index, void *context, GError **error)
{
    const Unpacker *unpacker = context;
    const ArchiveItem *item = &g_array_index(unpacker->items, ArchiveItem, index);
    if (unpacker->plans[index].present != PRESENT_SIMILAR)
        return true;
    struct stat status;
    auto_fd int fd = root_open_file(unpacker->root, item->path, &status, NULL);
    return fd < 0 || chunker_cut(&unpacker->chunker, fd, &status, item->path, fill_in, unpacker->files, error);
}

static bool fail_for_link(const Root *root, const char *path, GError **error)
{
    if (!root_has_linked_folder(root, path))
        return fail(error, FARM_ERROR_INVALID,
                    "'%s' is a folder in the entry, and here a link that leads to no folder; create that folder and "
                    "name the link with --follow, or remove the link",
                    path);
    g_autoptr(GString) option = g_string_new("--follow");
    text_append_word(option, path);
    return fail(error, FARM_ERROR_INVALID,
                "'%s' is a link here, and a folder in the entry; add %s to restore into the folder that it leads to, "
                "or remove the link",
                path, option->str);
}

/* Moves `cause` into `error`, unless the way to `path` is barred by a link that can be named. */
static bool fail_for_way(const Root *root, const char *path, GError **cause, GError **error)
{
    g_autofree char *above = g_strdup(path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        if (!root_follows(root, above) && root_has_linked_folder(root, above))
            return fail_for_link(root, above, error);
    }
    return fail_with(error, cause);
}

/* `earlier` holds the items before this one, by path. A folder among them takes the place of whatever is in its way.
 * Sets `*status` where something is at the item's path. */
static bool check_place(const Unpacker *unpacker, GHashTable *earlier, Parent *parent, const ArchiveItem *item,
                        struct stat *status, GError **error)
{
    if (walk_is_repository(item->path) || g_hash_table_contains(earlier, item->path))
        return fail(error, FARM_ERROR_FORBIDDEN, "refusing an entry that holds '%s' twice, or in the repository",
                    item->path);
    g_autofree char *above = g_path_get_dirname(item->path);
    const ArchiveItem *folder = g_hash_table_lookup(earlier, above);
    if (folder && folder->kind != ARCHIVE_FOLDER)
        return fail(error, FARM_ERROR_FORBIDDEN, "refusing an entry that holds '%s' below a link or a file",
                    item->path);
    g_autoptr(GError) cause = NULL;
    if (!enter_parent(parent, unpacker->root, item->path, &cause))
        return folder || error_is(cause, FARM_ERROR_NOT_FOUND) ||
               fail_for_way(unpacker->root, item->path, &cause, error);
    int flags = root_follows(unpacker->root, item->path) ? 0 : AT_SYMLINK_NOFOLLOW;
    if (fstatat(parent->fd, path_name(item->path), status, flags) < 0)
        return true;
    /* A link below a saved folder is that folder's business, as where a package manager has linked a package. */
    if (item->kind == ARCHIVE_FOLDER)
        return folder || !S_ISLNK(status->st_mode) || fail_for_link(unpacker->root, item->path, error);
    return !S_ISDIR(status->st_mode) ||
           fail(error, FARM_ERROR_INVALID, "'%s' is a folder here, and not in the entry; remove it first", item->path);
}

static const ArchiveItem *first_of(const Unpacker *unpacker, const ArchiveItem *item)
{
    return item->kind == ARCHIVE_HARD_LINK ? &g_array_index(unpacker->items, ArchiveItem, item->first) : item;
}

/* There is a link at the item's path. */
static bool replaces_linked_folder(const Unpacker *unpacker, int parent, const ArchiveItem *item)
{
    const ArchiveItem *first = first_of(unpacker, item);
    g_autofree char *target = fs_read_link(parent, path_name(item->path), NULL);
    return (first->kind != ARCHIVE_LINK || g_strcmp0(target, first->value) != 0) &&
           (item->kind == ARCHIVE_FOLDER || root_has_linked_folder(unpacker->root, item->path));
}

static bool check_places(Unpacker *unpacker, GError **error)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new(g_str_hash, g_str_equal);
    g_auto(Parent) parent = {NULL, -1};
    array_each (ArchiveItem, item, unpacker->items) {
        struct stat status = {0};
        if (!check_place(unpacker, earlier, &parent, item, &status, error))
            return false;
        g_hash_table_insert(earlier, (char *)item->path, item);
        bool loses_link = S_ISLNK(status.st_mode) && replaces_linked_folder(unpacker, parent.fd, item);
        unpacker->plans[item_index] =
            (Plan){loses_link ? PRESENT_LINKED_FOLDER : PRESENT_OTHER, status.st_dev, status.st_ino};
        Plan *first = &unpacker->plans[item->kind == ARCHIVE_HARD_LINK ? item->first : item_index];
        first->has_hard_links = item->kind == ARCHIVE_HARD_LINK;
        first->names_here += S_ISREG(status.st_mode) && status.st_dev == first->device && status.st_ino == first->inode;
    }
    return true;
}

static bool plan_files(Unpacker *unpacker, GError **error)
{
    g_auto(Parent) parent = {NULL, -1};
    array_each (const ArchiveItem, item, unpacker->items) {
        Plan *plan = &unpacker->plans[item_index];
        struct stat status;
        if (item->kind != ARCHIVE_FILE)
            continue;
        if (plan->names_here > 0 && enter_parent(&parent, unpacker->root, item->path, NULL) &&
            fstatat(parent.fd, path_name(item->path), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
            plan->present = compare_file(unpacker, item, plan->names_here, &status);
        if (plan->present < PRESENT_CONTENTS && !restore_files_add(unpacker->files, item, error))
            return false;
    }
    return true;
}

Unpacker *unpacker_plan(const Root *root, const GArray *items, RestoreFiles *files, DigestMemo *memo, GError **error)
{
    g_autoptr(Unpacker) unpacker = g_new(Unpacker, 1);
    *unpacker = (Unpacker){root, items, files, memo, chunker_for(memo), g_new0(Plan, items->len), umask(0)};
    umask(unpacker->umask);
    return check_places(unpacker, error) && plan_files(unpacker, error) &&
                   parallel_for(items->len, parallel_for_threads(), reuse_earlier, unpacker, error)
               ? g_steal_pointer(&unpacker)
               : NULL;
}

static bool set_metadata(const Unpacker *unpacker, const ArchiveItem *item, GError **error)
{
    auto_fd int fd = item->kind == ARCHIVE_FOLDER
                         ? root_open_folder(unpacker->root, item->path, error)
                         : root_open_file(unpacker->root, item->path, &(struct stat){0}, error);
    return fd >= 0 && fs_set_mode_and_time(fd, item->mode & ~unpacker->umask, item->modified, item->path, error);
}

/* Spares the next save from reading the file. Its time is the saved one only until someone writes to it. */
static void remember_written(DigestMemo *memo, int parent, const ArchiveItem *item, ino_t inode)
{
    struct stat status;
    if (fstatat(parent, path_name(item->path), &status, AT_SYMLINK_NOFOLLOW) < 0 || status.st_ino != inode ||
        memcmp(&status.st_mtim, &item->modified, sizeof item->modified) != 0)
        return;
    g_autoptr(GArray) parts = archive_item_parts(item);
    digest_memo_keep_written(memo, &status, parts);
}

static bool write_file(const Unpacker *unpacker, const ArchiveItem *item, Plan *plan, GError **error)
{
    auto_fd int parent = root_open_parent(unpacker->root, item->path, true, error);
    if (parent < 0 ||
        !restore_files_deliver(unpacker->files, item, item->mode & ~unpacker->umask, parent, &plan->inode, error))
        return false;
    if (!plan->has_hard_links)
        remember_written(unpacker->memo, parent, item, plan->inode);
    return true;
}

static bool place_file(unsigned index, void *context, GError **error)
{
    const Unpacker *unpacker = context;
    const ArchiveItem *item = &g_array_index(unpacker->items, ArchiveItem, index);
    Plan *plan = &unpacker->plans[index];
    return item->kind != ARCHIVE_FILE || plan->present == PRESENT_ALL ||
           (plan->present == PRESENT_CONTENTS ? set_metadata(unpacker, item, error)
                                              : write_file(unpacker, item, plan, error));
}

static bool place_others(const Unpacker *unpacker, GError **error)
{
    array_each (const ArchiveItem, item, unpacker->items) {
        if (unpacker->plans[item_index].present == PRESENT_LINKED_FOLDER)
            cli_warn("replacing the link '%s' with what the entry holds there%s", item->path,
                     item->kind == ARCHIVE_FOLDER ? "; --follow would keep it" : "");
        if (item->kind != ARCHIVE_FILE && item->kind != ARCHIVE_HARD_LINK && !node_write(unpacker->root, item, error))
            return false;
    }
    return true;
}

static bool place_hard_links(const Unpacker *unpacker, GError **error)
{
    array_each (const ArchiveItem, item, unpacker->items)
        if (item->kind == ARCHIVE_HARD_LINK && !node_link(unpacker->root, first_of(unpacker, item), item->path, error))
            return false;
    /* Each new name has changed its file's status. */
    array_each (const ArchiveItem, item, unpacker->items) {
        const Plan *plan = &unpacker->plans[item_index];
        bool is_new = item->kind == ARCHIVE_FILE && plan->has_hard_links && plan->present < PRESENT_CONTENTS;
        auto_fd int parent = is_new ? root_open_parent(unpacker->root, item->path, false, NULL) : -1;
        if (parent >= 0)
            remember_written(unpacker->memo, parent, item, plan->inode);
    }
    return true;
}

bool unpacker_write(const Unpacker *unpacker, GError **error)
{
    bool written = place_others(unpacker, error) &&
                   parallel_for(unpacker->items->len, parallel_for_threads(), place_file, (void *)unpacker, error) &&
                   place_hard_links(unpacker, error);
    digest_memo_settle(unpacker->memo);
    return written;
}

void unpacker_finish(const Unpacker *unpacker)
{
    for (unsigned i = unpacker->items->len; i-- > 0;) {
        const ArchiveItem *item = &g_array_index(unpacker->items, ArchiveItem, i);
        /* A mount point or a shared folder may belong to someone else, and no build looks at a folder's mode. */
        if (item->kind == ARCHIVE_FOLDER)
            set_metadata(unpacker, item, NULL);
    }
}

void unpacker_free(Unpacker *unpacker)
{
    g_free(unpacker->plans);
    g_free(unpacker);
}
