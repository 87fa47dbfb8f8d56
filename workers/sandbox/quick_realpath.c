/* accelfarm-realpath.preload, a library that compilers load in a unit.
 *
 * gcc resolves each place where a system header might be, and libc does that with a system call for every name on the
 * way. The observer stops each of them. This asks the kernel for the whole path at once, through calls that are
 * observed like any others, and spares the calls that would only tell the same again. It uses only the oldest parts of
 * libc, because a toolchain may bring its own.
 */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libc's realpath(), under the name that this library leaves alone. */
char *libc_realpath(const char *path, char *resolved, size_t size) __asm__("__realpath_chk");

/* What realpath() has just found to be absent. gcc has one thread, and goes on to open that. */
static char absent[PATH_MAX];

static char **arguments;

__attribute__((constructor)) static void start(int count __attribute__((unused)), char **given)
{
    arguments = given;
}

/* gcc also resolves its output, which it does not go on to read. */
static bool is_argument(const char *path)
{
    for (char **word = arguments; word && *word; word++)
        if (strcmp(*word, path) == 0)
            return true;
    return false;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0;
    va_end(more);
    if (*absent) {
        bool is_known = !(flags & O_CREAT) && strcmp(path, absent) == 0;
        *absent = '\0';
        if (is_known)
            return errno = ENOENT, -1;
    }
    return openat(AT_FDCWD, path, flags, mode);
}

/* libc asks with a call that could also name a path. */
int fstat(int fd, struct stat *status)
{
    return (int)syscall(SYS_fstat, fd, status);
}

char *realpath(const char *path, char *resolved)
{
    /* Another program may count on what libc leaves in `resolved` after a failure. */
    if (!path || !resolved || strncmp(program_invocation_short_name, "cc1", 3) != 0 || is_argument(path))
        return libc_realpath(path, resolved, PATH_MAX);
    int fd = openat(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && strlen(path) < sizeof absent)
        memcpy(absent, path, strlen(path) + 1);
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
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
