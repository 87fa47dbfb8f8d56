#include "common/base/fs.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

void fd_close(int *fd)
{
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

int fs_open_folder(int at, const char *path, GError **error)
{
    int fd = openat(at, path, FOLDER_FLAGS);
    if (fd < 0)
        fail_errno(error, "cannot open the folder '%s'", path);
    return fd;
}

int fs_make_folder(const char *path, mode_t mode, GError **error)
{
    int fd = open(path, FOLDER_FLAGS);
    if (fd < 0 && (g_mkdir_with_parents(path, (int)mode) < 0 || (fd = open(path, FOLDER_FLAGS)) < 0))
        fail_errno(error, "cannot create the folder '%s'", path);
    return fd;
}

int fs_open_parent_inside(int root, const char *path, bool create, GError **error)
{
    if (!path_is_inside(path))
        return fail_fd(error, FARM_ERROR_INVALID, "the path '%s' leaves its folder", path);
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    int folder = openat(root, ".", FOLDER_FLAGS | O_PATH);
    for (char **name = names; name[1] && folder >= 0; name++) {
        auto_fd int parent = folder;
        folder = openat(parent, *name, FOLDER_FLAGS | O_PATH | O_NOFOLLOW);
        if (folder < 0 && errno == ENOENT && create && (mkdirat(parent, *name, 0777) == 0 || errno == EEXIST))
            folder = openat(parent, *name, FOLDER_FLAGS | O_PATH | O_NOFOLLOW);
    }
    if (folder < 0 && (errno == ELOOP || errno == ENOTDIR))
        fail(error, FARM_ERROR_INVALID, "the way to '%s' leads through a link or a file", path);
    else if (folder < 0)
        fail_errno(error, "cannot reach '%s'", path);
    return folder;
}

int fs_open_file_inside(int root, const char *path, struct stat *status, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(root, path, false, error);
    if (parent < 0)
        return -1;
    auto_fd int fd = openat(parent, path_name(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, status) < 0)
        return fail_errno_fd(error, "cannot read '%s'", path);
    if (!S_ISREG(status->st_mode))
        return fail_fd(error, FARM_ERROR_INVALID, "'%s' is not a regular file", path);
    return g_steal_fd(&fd);
}

int fs_lock(const char *path, GError **error)
{
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return g_steal_fd(&fd);
    if (errno == EWOULDBLOCK)
        fail(error, FARM_ERROR_CONFLICT, "another process holds '%s'", path);
    else
        fail_errno(error, "cannot lock '%s'", path);
    return -1;
}

GPtrArray *fs_list(int folder, const char *name, GError **error)
{
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, NULL, NULL);
    if (count < 0)
        return fail_errno_null(error, "cannot list '%s'", name);
    GPtrArray *names = text_list_new();
    for (int i = 0; i < count; i++) {
        if (path_is_name(entries[i]->d_name))
            g_ptr_array_add(names, g_strdup(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    g_ptr_array_sort(names, text_compare);
    return names;
}

char *fs_read_link(int at, const char *path, GError **error)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(at, path, target, sizeof target);
    if (length < 0)
        return fail_errno_null(error, "cannot read the link '%s'", path);
    return g_strndup(target, (size_t)length);
}

GBytes *fs_read_file(int at, const char *path, int64_t limit, GError **error)
{
    auto_fd int fd = openat(at, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno_null(error, "cannot read '%s'", path);
    return fs_read_fd(fd, path, limit, error);
}

GBytes *fs_read_fd(int fd, const char *name, int64_t limit, GError **error)
{
    g_autoptr(GString) contents = g_string_new(NULL);
    char buffer[65536];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer))) > 0) {
        if ((int64_t)contents->len + got > limit)
            return fail_null(error, FARM_ERROR_TOO_LARGE, "'%s' is larger than the limit of %" G_GINT64_FORMAT " bytes",
                             name, limit);
        g_string_append_len(contents, buffer, got);
    }
    if (got < 0)
        return fail_errno_null(error, "cannot read '%s'", name);
    return g_string_free_to_bytes(g_steal_pointer(&contents));
}

bool fs_write_all(int fd, const void *data, size_t size, const char *name, GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (wrote < 0)
            return fail_errno(error, "cannot write '%s'", name);
        done += (size_t)wrote;
    }
    return true;
}

bool fs_copy(int from, int to, const char *name, GError **error)
{
    off_t at = 0;
    ssize_t copied;
    while ((copied = TEMP_FAILURE_RETRY(sendfile(to, from, &at, 1 << 30))) > 0)
        continue;
    return copied == 0 || fail_errno(error, "cannot write '%s'", name);
}

/* A lock belongs to the open file, and so ends with the last copy of its descriptor. */
void fs_close_program(int *fd)
{
    g_autofree char *self = g_strdup_printf("/proc/self/fd/%d", *fd);
    auto_fd int reading = open(self, O_RDONLY | O_CLOEXEC);
    flock(*fd, LOCK_EX);
    fd_close(fd);
    TEMP_FAILURE_RETRY(flock(reading, LOCK_SH));
    flock(reading, LOCK_UN);
}

bool fs_set_mode_and_time(int fd, mode_t mode, struct timespec modified, const char *name, GError **error)
{
    return (fchmod(fd, mode) == 0 && futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified}) == 0) ||
           fail_errno(error, "cannot set the mode and time of '%s'", name);
}

bool fs_write_secret(const char *path, const char *text, GError **error)
{
    g_autofree char *temporary = g_strconcat(path, ".XXXXXX", NULL);
    auto_fd int fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(error, "cannot write '%s'", path);
    bool written = fs_write_all(fd, text, strlen(text), path, error) &&
                   ((fsync(fd) == 0 && rename(temporary, path) == 0) || fail_errno(error, "cannot write '%s'", path));
    if (!written)
        unlink(temporary);
    return written;
}

static int open_for_removal(int at, const char *name)
{
    fchmodat(at, name, 0700, AT_SYMLINK_NOFOLLOW);
    return openat(at, name, FOLDER_FLAGS | O_NOFOLLOW);
}

/* Empties `folder`, except that folders nested too deep for the stack move up into `top`. */
static bool empty_folder(int top, int folder, int depth)
{
    g_autoptr(GPtrArray) names = fs_list(folder, ".", NULL);
    if (!names)
        return false;
    strv_each (name, names->pdata) {
        if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
            continue;
        auto_fd int child = open_for_removal(folder, name);
        if (child < 0)
            return false;
        g_autofree char *moved = depth >= 64 ? text_random_hex(8) : NULL;
        if (moved ? renameat(folder, name, top, moved) < 0
                  : !empty_folder(top, child, depth + 1) || unlinkat(folder, name, AT_REMOVEDIR) < 0)
            return false;
    }
    return true;
}

bool fs_remove(int at, const char *path, GError **error)
{
    if (unlinkat(at, path, 0) == 0 || errno == ENOENT)
        return true;
    auto_fd int folder = errno == EISDIR ? open_for_removal(at, path) : -1;
    while (folder >= 0 && empty_folder(folder, folder, 0)) {
        if (unlinkat(at, path, AT_REMOVEDIR) == 0)
            return true;
        if (errno != ENOTEMPTY)
            break;
    }
    return fail_errno(error, "cannot remove '%s'", path);
}

static void add_folder(int at, const char *path, int depth, int64_t enough, int64_t *total)
{
    /* Files could be hidden in a folder that is too deep, or unreadable. */
    if (depth > 4 * MAX_TREE_DEPTH) {
        *total = enough + 1;
        return;
    }
    auto_fd int folder = openat(at, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : fs_list(folder, path, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        struct stat status;
        if (*total > enough || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        *total +=
            MAX(status.st_blocks * 512 / (int64_t)(S_ISREG(status.st_mode) ? MAX(status.st_nlink, 1) : 1), 4 * KIB);
        if (!S_ISDIR(status.st_mode))
            continue;
        if ((status.st_mode & 0500) != 0500)
            fchmodat(folder, name, status.st_mode | 0500, AT_SYMLINK_NOFOLLOW);
        add_folder(folder, name, depth + 1, enough, total);
    }
}

int64_t fs_measure(const char *path, int64_t enough)
{
    int64_t total = 0;
    add_folder(AT_FDCWD, path, 0, enough, &total);
    return total;
}

char *fs_real_path(const char *path)
{
    char resolved[PATH_MAX];
    return g_strdup(realpath(path, resolved));
}

int fs_find_folder_inside(int root, const char *path)
{
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC, 0, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

int fs_open_in_root(int root, const char *path, int flags)
{
    struct open_how how = {(uint64_t)flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    long fd;
    /* The kernel gives up a look-up during which anything was renamed or mounted. */
    while ((fd = syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof how)) < 0 && errno == EAGAIN)
        continue;
    return (int)fd;
}

char *fs_real_path_in(const char *root, const char *path)
{
    auto_fd int top = open(root, O_PATH | O_CLOEXEC);
    auto_fd int fd = fs_open_in_root(top, path, O_PATH);
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *real = fd < 0 ? NULL : fs_read_link(AT_FDCWD, opened, NULL);
    const char *below = real ? path_below(real, root) : NULL;
    return below ? path_join("/", below) : NULL;
}

char *fs_find_program(const char *name, GError **error)
{
    g_autofree char *self = fs_read_link(AT_FDCWD, "/proc/self/exe", error);
    if (!self)
        return NULL;
    g_autofree char *folder = g_path_get_dirname(self);
    strv_each (place, WORDS(".", "../libexec/accelfarm", "../../bin")) {
        g_autofree char *relative = g_build_filename(place, name, NULL);
        g_autofree char *path = g_canonicalize_filename(relative, folder);
        if (access(path, X_OK) == 0)
            return g_steal_pointer(&path);
    }
    return fail_null(error, FARM_ERROR_SYSTEM, "'%s' is not installed with '%s'; install accelfarm again", name, self);
}

int64_t fs_nanoseconds(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

bool fs_is_unchanged(const struct stat *before, const struct stat *after)
{
    return before->st_dev == after->st_dev && before->st_ino == after->st_ino && before->st_size == after->st_size &&
           memcmp(&before->st_mtim, &after->st_mtim, sizeof after->st_mtim) == 0 &&
           memcmp(&before->st_ctim, &after->st_ctim, sizeof after->st_ctim) == 0;
}
