#include "client/cache/node.h"

#include "client/cache/sparse.h"
#include "client/cli/cli.h"
#include "common/base/path.h"
#include "common/content/temp_file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static bool clear_place(int parent, const char *name)
{
    return unlinkat(parent, name, 0) == 0 || errno == ENOENT;
}

static bool write_link_or_pipe(int parent, const char *name, const ArchiveItem *item)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, item->modified};
    return clear_place(parent, name) &&
           (item->kind == ARCHIVE_LINK ? symlinkat(item->value, parent, name) : mkfifoat(parent, name, item->mode)) ==
               0 &&
           utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool write_folder(int parent, const char *name, const ArchiveItem *item, bool is_followed)
{
    struct stat status;
    int flags = is_followed ? 0 : AT_SYMLINK_NOFOLLOW;
    if (fstatat(parent, name, &status, flags) == 0 && S_ISDIR(status.st_mode))
        return (status.st_mode & 0700) == 0700 || fchmodat(parent, name, status.st_mode | 0700, flags) == 0;
    return clear_place(parent, name) && mkdirat(parent, name, item->mode | 0700) == 0;
}

bool node_write(const Root *root, const ArchiveItem *item, GError **error)
{
    const char *name = path_name(item->path);
    auto_fd int parent = root_open_parent(root, item->path, true, error);
    if (parent < 0)
        return false;
    bool written = item->kind == ARCHIVE_FOLDER ? write_folder(parent, name, item, root_follows(root, item->path))
                                                : write_link_or_pipe(parent, name, item);
    return written || fail_errno(error, "cannot write '%s'", item->path);
}

static bool is_same_file(int from, const char *first, int to, const char *name)
{
    struct stat one, other;
    return fstatat(from, first, &one, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstatat(to, name, &other, AT_SYMLINK_NOFOLLOW) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

/* Sets errno if it fails. */
static bool add_name(int from, const char *first, int to, const char *name)
{
    if (linkat(from, first, to, name, 0) == 0)
        return true;
    if (errno != EEXIST)
        return false;
    if (is_same_file(from, first, to, name))
        return true;
    /* A link cannot replace a file, and a rename does it in one step. */
    g_autofree char *random = text_random_hex(8);
    g_autofree char *temporary = g_strconcat(".accelfarm-", random, NULL);
    if (linkat(from, first, to, temporary, 0) < 0)
        return false;
    if (renameat(to, temporary, to, name) == 0)
        return true;
    int cause = errno;
    unlinkat(to, temporary, 0);
    errno = cause;
    return false;
}

static bool copy_file(const Root *root, const char *first, int parent, const char *path, GError **error)
{
    struct stat status;
    auto_fd int fd = root_open_file(root, first, &status, error);
    g_autoptr(TempFile) copy = fd < 0 ? NULL : temp_file_new_unnamed(parent, 0600, error);
    return copy && sparse_copy(fd, temp_file_fd(copy), path, error) &&
           fs_set_mode_and_time(temp_file_fd(copy), status.st_mode & 0777, status.st_mtim, path, error) &&
           temp_file_commit(copy, parent, path_name(path), error);
}

bool node_link(const Root *root, const ArchiveItem *first, const char *path, GError **error)
{
    auto_fd int from = root_open_parent(root, first->path, false, error);
    auto_fd int to = from < 0 ? -1 : root_open_parent(root, path, true, error);
    if (to < 0)
        return false;
    if (add_name(from, path_name(first->path), to, path_name(path)))
        return true;
    if (errno != EXDEV && errno != EMLINK && errno != EPERM && errno != EOPNOTSUPP)
        return fail_errno(error, "cannot write '%s'", path);
    cli_warn("'%s' becomes a copy of '%s', since it cannot be a hard link: %s", path, first->path, g_strerror(errno));
    ArchiveItem copy = *first;
    copy.path = path;
    return first->kind == ARCHIVE_FILE ? copy_file(root, first->path, to, path, error) : node_write(root, &copy, error);
}
