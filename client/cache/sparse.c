#include "client/cache/sparse.h"

#include <errno.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define BLOCK_SIZE 4096

Hole sparse_find_hole(int fd, const struct stat *status, int64_t from, int64_t least)
{
    int64_t size = status->st_size;
    while (status->st_blocks * 512 < size && from < size) {
        int64_t start = lseek(fd, from, SEEK_HOLE);
        if (start < 0 || start >= size)
            break;
        int64_t end = lseek(fd, start, SEEK_DATA);
        if (end < 0 && errno != ENXIO)
            break;
        end = end < 0 ? size : MIN(end, size);
        if (end - start >= least)
            return (Hole){start, end};
        from = end + 1;
    }
    return (Hole){size, size};
}

bool sparse_write_all(int fd, const uint8_t *data, size_t size, int64_t offset, const char *name, GError **error)
{
    if (size > 0 && lseek(fd, offset, SEEK_SET) < 0)
        return fail_errno(error, "cannot write '%s'", name);
    return fs_write_all(fd, data, size, name, error);
}

bool sparse_write(int fd, const uint8_t *data, size_t size, int64_t offset, const char *name, GError **error)
{
    static const uint8_t zeros[BLOCK_SIZE];
    size_t done = 0;
    for (size_t at = 0, length; at < size; at += length) {
        length = MIN(size - at, BLOCK_SIZE - ((size_t)offset + at) % BLOCK_SIZE);
        if (memcmp(data + at, zeros, length) != 0)
            continue;
        if (!sparse_write_all(fd, data + done, at - done, offset + (int64_t)done, name, error))
            return false;
        done = at + length;
    }
    return sparse_write_all(fd, data + done, size - done, offset + (int64_t)done, name, error);
}

static bool copy_range(int from, int to, off_t at, off_t end)
{
    if (lseek(to, at, SEEK_SET) < 0)
        return false;
    /* This stands if the file turns out shorter than it was. */
    errno = ENODATA;
    while (at < end)
        if (TEMP_FAILURE_RETRY(sendfile(to, from, &at, (size_t)(end - at))) <= 0)
            return false;
    return true;
}

bool sparse_copy(int from, int to, const char *name, GError **error)
{
    struct stat status;
    if (fstat(from, &status) < 0)
        return fail_errno(error, "cannot read '%s'", name);
    for (int64_t at = 0; at < status.st_size;) {
        Hole hole = sparse_find_hole(from, &status, at, 1);
        if (!copy_range(from, to, at, hole.start) || (hole.end > hole.start && ftruncate(to, hole.end) < 0))
            return fail_errno(error, "cannot write '%s'", name);
        at = hole.end;
    }
    return true;
}
