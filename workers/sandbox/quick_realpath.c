/* accelfarm-realpath.preload, a library that compilers load in a unit.
 *
 * gcc resolves each place where a system header might be, and libc does that with a system call for every name on the
 * way. The observer stops each of them. This asks the kernel for the whole path at once, through calls that are
 * observed like any others. It uses only the oldest parts of libc, because a toolchain may bring its own.
 */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* libc's realpath(), under the name that this library leaves alone. */
char *libc_realpath(const char *path, char *resolved, size_t size) __asm__("__realpath_chk");

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
char *realpath(const char *path, char *resolved)
{
    /* Another program may count on what libc leaves in `resolved` after a failure. */
    if (!path || !resolved || strncmp(program_invocation_short_name, "cc1", 3) != 0)
        return libc_realpath(path, resolved, PATH_MAX);
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? NULL : libc_realpath(path, resolved, PATH_MAX);
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, resolved, PATH_MAX - 1);
    close(fd);
    resolved[length < 0 ? 0 : length] = '\0';
    /* The kernel also has names for pipes and removed files, which are no paths. */
    return *resolved == '/' && !strstr(resolved, " (deleted)") ? resolved : libc_realpath(path, resolved, PATH_MAX);
}
