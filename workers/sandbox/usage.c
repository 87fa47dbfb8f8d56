#include "workers/sandbox/usage.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/text.h"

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

int64_t usage_free_space(const char *path)
{
    struct statvfs status;
    return statvfs(path, &status) == 0 ? (int64_t)(status.f_bavail * status.f_frsize) : INT64_MAX;
}
