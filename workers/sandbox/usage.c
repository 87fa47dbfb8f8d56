#include "workers/sandbox/usage.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/text.h"

#include <string.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* 0 for anything but a number, such as a cgroup's "max". */
static int64_t number_in(const char *text)
{
    return text ? MAX(g_ascii_strtoll(text, NULL, 10), 0) : 0;
}

static int64_t status_field(const char *status, const char *name)
{
    const char *line = strstr(status, name);
    return number_in(line ? line + strlen(name) : NULL);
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

static void lower(int64_t *bytes, int64_t limit)
{
    if (limit > 0)
        *bytes = MIN(*bytes, limit);
}

/* A group is also bound by those above it. In a container only the top one may be mounted. */
static void lower_to_group(int64_t *bytes, const char *mount, char *group, const char *file)
{
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        g_autofree char *path = g_build_filename(mount, group, file, NULL);
        g_autofree char *text = NULL;
        g_file_get_contents(path, &text, NULL, NULL);
        lower(bytes, number_in(text));
    }
}

static void lower_to_cgroups(int64_t *bytes)
{
    g_autofree char *text = NULL;
    g_auto(GStrv) lines =
        g_file_get_contents("/proc/self/cgroup", &text, NULL, NULL) ? g_strsplit(text, "\n", -1) : NULL;
    strv_each (line, lines) {
        g_auto(GStrv) fields = g_strsplit(line, ":", 3);
        if (g_strv_length(fields) == 3 && !*fields[1])
            lower_to_group(bytes, "/sys/fs/cgroup", fields[2], "memory.max");
        else if (g_strv_length(fields) == 3 && g_str_equal(fields[1], "memory"))
            lower_to_group(bytes, "/sys/fs/cgroup/memory", fields[2], "memory.limit_in_bytes");
    }
}

static int64_t slurm_number(const char *name)
{
    return MIN(number_in(g_getenv(name)), INT32_MAX);
}

int64_t usage_memory_available(void)
{
    struct sysinfo machine = {0};
    sysinfo(&machine);
    int64_t bytes = (int64_t)machine.totalram * machine.mem_unit;
    lower_to_cgroups(&bytes);
    lower(&bytes, slurm_number("SLURM_MEM_PER_NODE") * MIB);
    lower(&bytes, MIN(slurm_number("SLURM_MEM_PER_CPU") * slurm_number("SLURM_CPUS_ON_NODE"), INT32_MAX) * MIB);
    return bytes;
}

int64_t usage_thread_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return fs_nanoseconds(now) / 1000;
}
