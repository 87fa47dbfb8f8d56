#include "workers/sandbox/usage.h"

#include "common/bounds.h"
#include "common/fs.h"
#include "common/text.h"

#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int64_t status_field(const char *status, const char *name)
{
    const char *line = strstr(status, name);
    return line ? g_ascii_strtoll(line + strlen(name), NULL, 10) : 0;
}

Usage usage_of_processes(pid_t first)
{
    Usage usage = {0};
    g_autofree char *path = g_strdup_printf("/proc/%d/root/proc", first);
    auto_fd int proc = fs_open_folder(AT_FDCWD, path, NULL);
    struct stat theirs, ours;
    if (proc < 0 || fstat(proc, &theirs) < 0 || stat("/proc", &ours) < 0 || theirs.st_dev == ours.st_dev)
        return usage;

    g_autoptr(GPtrArray) names = fs_list(proc, path, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        g_autofree char *file = g_strconcat(name, "/status", NULL);
        auto_fd int fd = g_ascii_isdigit(*name) ? openat(proc, file, O_RDONLY | O_CLOEXEC) : -1;
        char status[4096] = "";
        if (fd >= 0 && read(fd, status, sizeof status - 1) > 0) {
            usage.memory += KIB * (status_field(status, "\nRssAnon:") + status_field(status, "\nRssShmem:") +
                                   status_field(status, "\nVmSwap:"));
            usage.threads += status_field(status, "\nThreads:");
        }
    }
    return usage;
}

static void add_folder(int at, const char *path, int depth, int64_t enough, int64_t *total)
{
    /* A job could hide its files in a folder that is too deep, or that it has made unreadable. */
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

int64_t usage_of_folder(const char *path, int64_t enough)
{
    int64_t total = 0;
    add_folder(AT_FDCWD, path, 0, enough, &total);
    return total;
}

int64_t usage_free_space(const char *path)
{
    struct statvfs status;
    return statvfs(path, &status) == 0 ? (int64_t)(status.f_bavail * status.f_frsize) : INT64_MAX;
}
