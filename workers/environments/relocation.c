#include "workers/environments/relocation.h"

#include "common/base/fs.h"
#include "common/project/environment.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Replaces each `old` in the first `size` bytes with the shorter prefix, and gives the new length. */
static size_t shorten(char *text, size_t size, const char *old)
{
    const size_t old_length = strlen(old), length = strlen(ENVIRONMENT_CONDA);
    char *to = text;
    const char *from = text, *end = text + size;
    for (const char *found; (found = memmem(from, (size_t)(end - from), old, old_length)); from = found + old_length)
        to = mempcpy((char *)memmove(to, from, (size_t)(found - from)) + (found - from), ENVIRONMENT_CONDA, length);
    memmove(to, from, (size_t)(end - from));
    return (size_t)(to - text + (end - from));
}

static void shorten_strings(char *bytes, size_t size, const char *old)
{
    char *end = bytes + size;
    for (char *at = bytes; (at = memmem(at, (size_t)(end - at), old, strlen(old)));) {
        size_t length = strnlen(at, (size_t)(end - at)), shorter = shorten(at, length, old);
        memset(at + shorter, 0, length - shorter);
        at += length;
    }
}

bool relocation_apply(RootWriter *writer, const char *path, const char *placeholder, bool is_binary, GError **error)
{
    struct stat status;
    if (strlen(placeholder) < strlen(ENVIRONMENT_CONDA))
        return fail(error, FARM_ERROR_INVALID, "its placeholder for the prefix is too short");
    auto_fd int fd = fs_open_in_root(writer->fd, path, O_RDWR | O_NOFOLLOW);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot open '%.200s'", path);
    size_t size = (size_t)status.st_size, shorter = size;
    char *bytes = size > 0 ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : NULL;
    if (bytes == MAP_FAILED)
        return fail_errno(error, "cannot read '%.200s'", path);
    if (bytes && is_binary)
        shorten_strings(bytes, size, placeholder);
    else if (bytes)
        shorter = shorten(bytes, size, placeholder);
    if (bytes)
        munmap(bytes, size);
    return (ftruncate(fd, (off_t)shorter) == 0 &&
            futimens(fd, (struct timespec[]){status.st_mtim, status.st_mtim}) == 0) ||
           fail_errno(error, "cannot write '%.200s'", path);
}
