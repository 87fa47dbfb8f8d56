#include "workers/environments/root_writer.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/content/store.h"
#include "workers/sandbox/launch.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool root_has(int root, const char *path)
{
    auto_fd int fd = fs_open_in_root(root, path, O_PATH);
    return fd >= 0;
}

static bool spend(RootWriter *writer, int64_t bytes, GError **error)
{
    if (latch_is_set(writer->cancel))
        return fail(error, FARM_ERROR_CANCELLED, "the work was cancelled");
    if (atomic_fetch_add(&writer->bytes, bytes) + bytes <= writer->limit)
        return true;
    g_autofree char *size = g_format_size_full((uint64_t)writer->limit, G_FORMAT_SIZE_IEC_UNITS);
    return fail(error, FARM_ERROR_TOO_LARGE, "the environment passes %s; the worker's --max-disk raises that", size);
}

/* What an archive asks for may be impossible, and that is no fault of this machine's. */
static bool refuse(const char *path, GError **error)
{
    bool is_its_own = errno == ENOTDIR || errno == ENOENT || errno == ELOOP || errno == ENAMETOOLONG ||
                      errno == EPERM || errno == EMLINK || errno == EEXIST;
    return is_its_own ? fail(error, FARM_ERROR_INVALID, "cannot write '%.200s': %s", path, g_strerror(errno))
                      : fail_errno(error, "cannot write '%.200s'", path);
}

static bool make_folder_at(RootWriter *writer, int parent, const char *path, GError **error)
{
    if (mkdirat(parent, path_name(path), 0755) < 0)
        return errno == EEXIST || refuse(path, error);
    return sandbox_give(parent, path_name(path), error) && spend(writer, STORE_BLOCK, error);
}

int root_open_parent(RootWriter *writer, const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    int fd = fs_open_in_root(writer->fd, folder, O_PATH | O_DIRECTORY);
    if (fd < 0 && errno == ENOENT && !g_str_equal(folder, ".")) {
        auto_fd int above = root_open_parent(writer, folder, error);
        if (above < 0 || !make_folder_at(writer, above, folder, error))
            return -1;
        fd = fs_open_in_root(writer->fd, folder, O_PATH | O_DIRECTORY);
    }
    if (fd < 0)
        refuse(path, error);
    return fd;
}

/* The parent of `path`, in which that name is now free. */
static int make_room(RootWriter *writer, const char *path, GError **error)
{
    auto_fd int parent = spend(writer, STORE_BLOCK, error) ? root_open_parent(writer, path, error) : -1;
    bool is_free = parent >= 0 && (unlinkat(parent, path_name(path), 0) == 0 || errno == ENOENT ||
                                   errno == ENAMETOOLONG || fs_remove(parent, path_name(path), error));
    return is_free ? g_steal_fd(&parent) : -1;
}

int root_create(RootWriter *writer, const char *path, mode_t mode, GError **error)
{
    auto_fd int parent = make_room(writer, path, error);
    if (parent < 0)
        return -1;
    auto_fd int fd =
        openat(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0111 ? 0755 : 0644);
    return (fd >= 0 || refuse(path, error)) && sandbox_give(fd, "", error) ? g_steal_fd(&fd) : -1;
}

bool root_write(RootWriter *writer, const char *path, const char *text, size_t size, mode_t mode, GError **error)
{
    auto_fd int fd = root_create(writer, path, mode, error);
    return fd >= 0 && spend(writer, (int64_t)size, error) && fs_write_all(fd, text, size, path, error) &&
           (futimens(fd, (struct timespec[]){{0}, {0}}) == 0 || refuse(path, error));
}

bool root_link(RootWriter *writer, const char *path, const char *target, GError **error)
{
    auto_fd int parent = make_room(writer, path, error);
    return parent >= 0 && (symlinkat(target, parent, path_name(path)) == 0 || refuse(path, error));
}

bool root_hard_link(RootWriter *writer, const char *path, const char *original, GError **error)
{
    g_autofree char *from = reader_normal_path(original, error);
    if (!from || g_str_equal(from, path))
        return from;
    auto_fd int source = root_open_parent(writer, from, error);
    auto_fd int parent = source < 0 ? -1 : make_room(writer, path, error);
    return parent >= 0 && (linkat(source, path_name(from), parent, path_name(path), 0) == 0 || refuse(path, error));
}

bool root_make_folder(RootWriter *writer, const char *path, GError **error)
{
    struct stat status;
    auto_fd int parent = root_open_parent(writer, path, error);
    if (parent >= 0 && fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(status.st_mode))
        unlinkat(parent, path_name(path), 0);
    return parent >= 0 && make_folder_at(writer, parent, path, error);
}

bool root_fill(RootWriter *writer, int fd, Reader *reader, struct archive_entry *entry, GError **error)
{
    const char *path = archive_entry_pathname(entry);
    if (!spend(writer, MAX(archive_entry_size(entry), 0), error))
        return false;
    const void *data;
    size_t size;
    la_int64_t offset, end = 0;
    for (int status; (status = archive_read_data_block(reader, &data, &size, &offset)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK || offset + (int64_t)size > archive_entry_size(entry))
            return reader_fail(reader, error);
        if ((offset != end && lseek(fd, offset, SEEK_SET) < 0 && !refuse(path, error)) ||
            !fs_write_all(fd, data, size, path, error) || !spend(writer, 0, error))
            return false;
        end = offset + (int64_t)size;
    }
    struct timespec time = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    return ((end == archive_entry_size(entry) || ftruncate(fd, archive_entry_size(entry)) == 0) &&
            futimens(fd, (struct timespec[]){time, time}) == 0) ||
           refuse(path, error);
}
