#include "client/launcher/stand_ins.h"

#include "common/base/fs.h"
#include "common/base/shape.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

static bool set(const char *path, const char *text)
{
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
    return write(fd, text, strlen(text)) > 0;
}

static bool map_to_itself(const char *path, unsigned id)
{
    char line[32];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    return set(path, line);
}

/* The kernel lets no mount of a new user namespace spread to the one that it came from. */
void stand_ins_enter(void *files)
{
    unsigned user = geteuid(), group = getegid();
    bool entered = unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && map_to_itself("/proc/self/uid_map", user) &&
                   set("/proc/self/setgroups", "deny") && map_to_itself("/proc/self/gid_map", group);
    map_each (path, stand_in, files)
        entered = entered && mount(stand_in, path, NULL, MS_BIND, NULL) == 0;
    if (!entered)
        _exit(EXIT_FAILURE);
}

bool stand_ins_are_allowed(void)
{
    g_autoptr(GHashTable) files = shape_map_new();
    g_hash_table_insert(files, g_strdup("/dev/null"), g_strdup("/dev/null"));
    pid_t child = fork();
    if (child == 0) {
        stand_ins_enter(files);
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}
