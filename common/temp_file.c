#include "common/temp_file.h"

#include "common/fs.h"
#include "common/text.h"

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

TempFile *temp_file_new(int folder, mode_t mode, GError **error)
{
    g_autofree char *random = text_random_hex(8);
    g_autofree char *name = g_strconcat(".accelfarm-", random, NULL);
    int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0) {
        fail_errno(error, "cannot create a file");
        return NULL;
    }
    TempFile *temp = g_new(TempFile, 1);
    *temp = (TempFile){.folder = folder, .fd = fd, .name = g_steal_pointer(&name), .hasher = hasher_new()};
    return temp;
}

bool temp_file_write(TempFile *temp, const void *data, size_t size, GError **error)
{
    hasher_add(temp->hasher, data, size);
    temp->size += (int64_t)size;
    return fs_write_all(temp->fd, data, size, temp->name, error);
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

bool temp_file_commit(TempFile *temp, int to, const char *name, GError **error)
{
    /* NFS reports a full disk only on close. */
    if (close(g_steal_fd(&temp->fd)) < 0 || renameat(temp->folder, temp->name, to, name) < 0)
        return fail_errno(error, "cannot write '%s'", name);
    g_clear_pointer(&temp->name, g_free);
    return true;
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
