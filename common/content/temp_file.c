#include "common/content/temp_file.h"

#include "common/base/fs.h"
#include "common/base/path.h"

#include <stdio.h>
#include <unistd.h>

struct TempFile {
    int folder;
    int fd;
    char *name;
    int64_t size;
    Hasher *hasher;
    Digest digest;
};

static char *random_name(void)
{
    g_autofree char *random = text_random_hex(8);
    return g_strconcat(".accelfarm-", random, NULL);
}

static TempFile *adopt(int folder, int fd, char *name)
{
    TempFile *temp = g_new(TempFile, 1);
    *temp = (TempFile){.folder = folder, .fd = fd, .name = name, .hasher = hasher_new()};
    return temp;
}

TempFile *temp_file_new(int folder, mode_t mode, GError **error)
{
    g_autofree char *name = random_name();
    int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_errno_null(error, "cannot create a file");
    return adopt(folder, fd, g_steal_pointer(&name));
}

TempFile *temp_file_new_unnamed(int folder, mode_t mode, GError **error)
{
    int fd = openat(folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    return fd < 0 ? temp_file_new(folder, mode, error) : adopt(folder, fd, NULL);
}

bool temp_file_write(TempFile *temp, const void *data, size_t size, GError **error)
{
    hasher_add(temp->hasher, data, size);
    temp->size += (int64_t)size;
    return fs_write_all(temp->fd, data, size, temp->name ? temp->name : "a new file", error);
}

int temp_file_fd(const TempFile *temp)
{
    return temp->fd;
}

int64_t temp_file_size(const TempFile *temp)
{
    return temp->size;
}

const Digest *temp_file_digest(TempFile *temp)
{
    if (!temp->digest.hex[0])
        temp->digest = hasher_finish(temp->hasher);
    return &temp->digest;
}

/* A link cannot replace a file, so an unnamed one goes by way of a name of its own. */
static bool give_name(TempFile *temp)
{
    g_autofree char *self = g_strdup_printf("/proc/self/fd/%d", temp->fd);
    temp->name = random_name();
    return linkat(AT_FDCWD, self, temp->folder, temp->name, AT_SYMLINK_FOLLOW) == 0;
}

bool temp_file_commit(TempFile *temp, int to, const char *name, GError **error)
{
    /* NFS reports a full disk only on close. */
    if ((!temp->name && !give_name(temp)) || close(g_steal_fd(&temp->fd)) < 0 ||
        renameat(temp->folder, temp->name, to, name) < 0)
        return fail_errno(error, "cannot write '%s'", name);
    g_clear_pointer(&temp->name, g_free);
    return true;
}

bool temp_file_replace(const char *path, const void *data, size_t size)
{
    g_autofree char *above = g_path_get_dirname(path);
    auto_fd int folder = fs_make_folder(above, 0700, NULL);
    g_autoptr(TempFile) temp = folder < 0 ? NULL : temp_file_new(folder, 0600, NULL);
    if (!temp || !fs_write_all(temp->fd, data, size, path, NULL))
        return false;
    /* ext4 flushes a file that is renamed over another. After an exchange, the old one goes with `temp`. */
    return renameat2(folder, temp->name, folder, path_name(path), RENAME_EXCHANGE) == 0 ||
           temp_file_commit(temp, folder, path_name(path), NULL);
}

void temp_file_free(TempFile *temp)
{
    if (temp->name)
        unlinkat(temp->folder, temp->name, 0);
    fd_close(&temp->fd);
    hasher_free(temp->hasher);
    g_free(temp->name);
    g_free(temp);
}
