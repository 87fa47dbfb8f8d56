#include "client/cache/unpack.h"

#include "client/cache/chunker.h"
#include "client/cache/walk.h"
#include "common/path.h"
#include "common/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct Unpacker {
    int root;
    const GArray *items;
    Store *chunks;
    Chunker *chunker;
    GHashTable *needed;
    bool *in_place; /* for each item */
    mode_t umask;
};

typedef struct {
    const Listed *item;
    size_t matched; /* how much of its value the file here has matched so far */
} Comparison;

static bool compare_chunk(const Chunk *chunk, void *context, GError **error G_GNUC_UNUSED)
{
    Comparison *comparison = context;
    if (strncmp(comparison->item->value + comparison->matched, chunk->digest.hex, DIGEST_LENGTH) != 0)
        return false;
    comparison->matched += DIGEST_LENGTH;
    return true;
}

static bool keep_if_needed(const Chunk *chunk, void *context, GError **error)
{
    Unpacker *unpacker = context;
    if (!unpacker_needs(unpacker, chunk->digest.hex) || store_size(unpacker->chunks, &chunk->digest) >= 0)
        return true;
    g_autoptr(GBytes) contents = g_bytes_new_static(chunk->data, chunk->size);
    return store_put(unpacker->chunks, contents, &(Digest){0}, error);
}

static bool plan_file(Unpacker *unpacker, const Listed *item, bool *in_place, GError **error)
{
    struct stat status;
    auto_fd int fd = fs_open_file_inside(unpacker->root, item->path, &status, NULL);
    Comparison comparison = {item};
    /* Setting the times of a file with a second name would change it elsewhere too. */
    *in_place = fd >= 0 && status.st_size == item->size && status.st_nlink == 1 && status.st_uid == geteuid() &&
                chunker_cut(unpacker->chunker, fd, item->path, compare_chunk, &comparison, NULL) &&
                !item->value[comparison.matched];
    if (*in_place)
        return true;
    size_t count = listed_chunk_count(item);
    for (size_t i = 0; i < count; i++)
        g_hash_table_add(unpacker->needed, g_strdup(listed_chunk(item, i).hex));
    return fd < 0 || count < 2 || chunker_cut(unpacker->chunker, fd, item->path, keep_if_needed, unpacker, error);
}

/* `listed` holds the earlier items by path. A folder among them takes the place of whatever is in its way. */
static bool check_place(const Unpacker *unpacker, GHashTable *listed, const Listed *item, GError **error)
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
    auto_fd int parent = fs_open_parent_inside(unpacker->root, item->path, false, &cause);
    if (parent < 0)
        return folder || error_is(cause, FARM_ERROR_NOT_FOUND) || fail_with(error, &cause);
    struct stat status;
    return item->kind == LISTED_FOLDER || fstatat(parent, path_name(item->path), &status, AT_SYMLINK_NOFOLLOW) < 0 ||
           !S_ISDIR(status.st_mode) ||
           fail(error, FARM_ERROR_INVALID, "'%s' is a folder here, and not in the entry; remove it first", item->path);
}

Unpacker *unpacker_plan(int root, const GArray *items, Store *chunks, GError **error)
{
    g_autoptr(Unpacker) unpacker = g_new(Unpacker, 1);
    *unpacker = (Unpacker){root,
                           items,
                           chunks,
                           chunker_new(),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                           g_new0(bool, items->len),
                           umask(0)};
    umask(unpacker->umask);
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < items->len; i++) {
        Listed *item = &g_array_index(items, Listed, i);
        if (!check_place(unpacker, listed, item, error) ||
            (item->kind == LISTED_FILE && !plan_file(unpacker, item, &unpacker->in_place[i], error)))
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

static bool write_file(const Unpacker *unpacker, int parent, const Listed *item, GError **error)
{
    g_autoptr(TempFile) temp = temp_file_new_unnamed(parent, 0600, error);
    if (!temp)
        return false;
    for (size_t i = 0, count = listed_chunk_count(item); i < count; i++) {
        Digest digest = listed_chunk(item, i);
        if (!store_copy_to(unpacker->chunks, &digest, temp_file_fd(temp), item->path, error))
            return false;
    }
    return set_metadata(unpacker, temp_file_fd(temp), item, error) &&
           temp_file_commit(temp, parent, path_name(item->path), error);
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

static bool write_item(const Unpacker *unpacker, const Listed *item, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(unpacker->root, item->path, true, error);
    if (parent < 0)
        return false;
    if (item->kind == LISTED_FILE)
        return write_file(unpacker, parent, item, error);
    return (item->kind == LISTED_LINK ? write_link(parent, item) : write_folder(parent, item)) ||
           fail_errno(error, "cannot write '%s'", item->path);
}

bool unpacker_write(const Unpacker *unpacker, GError **error)
{
    const GArray *items = unpacker->items;
    for (unsigned i = 0; i < items->len; i++) {
        const Listed *item = &g_array_index(items, Listed, i);
        if (!(unpacker->in_place[i] ? set_metadata_at(unpacker, item, error) : write_item(unpacker, item, error)))
            return false;
    }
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
    chunker_free(unpacker->chunker);
    g_hash_table_unref(unpacker->needed);
    g_free(unpacker->in_place);
    g_free(unpacker);
}
