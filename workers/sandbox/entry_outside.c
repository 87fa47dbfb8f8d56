/* The part of accelfarm-entry that runs outside a sandbox, and becomes bubblewrap; see entry.h. */
#include "workers/sandbox/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* ninja has one for each command. With the worker's own limit, a program that closes them all could take minutes. */
#define OPEN_FILES 16384

static void require(bool done, const char *complaint)
{
    if (done)
        return;
    fprintf(stderr, "%s: %s\n", complaint, strerror(errno));
    exit(EXIT_FAILURE);
}

static void mount_stage(char **pairs)
{
    require(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
                mount("stage", ENTRY_STAGE, "tmpfs", 0, "mode=755") == 0,
            "root may not mount here; start the worker as an ordinary user");
    for (; *pairs[0]; pairs += 2) {
        const char *source = pairs[0], *stage = pairs[1];
        struct stat status;
        require(stat(source, &status) == 0 &&
                    (S_ISDIR(status.st_mode) ? mkdir(stage, 0755) : mknod(stage, S_IFREG | 0644, 0)) == 0 &&
                    mount(source, stage, NULL, MS_BIND | MS_REC, NULL) == 0,
                "cannot mount a folder for the sandbox");
    }
}

static void leave_root(char **pairs)
{
    if (*pairs[0])
        mount_stage(pairs);
    require(setgroups(0, NULL) == 0 && setgid(ENTRY_UNPRIVILEGED_ID) == 0 && setuid(ENTRY_UNPRIVILEGED_ID) == 0,
            "cannot change from root to an unprivileged user");
}

void entry_become_bubblewrap(char **words)
{
    signal(SIGPIPE, SIG_DFL);
    setsid();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES, OPEN_FILES});
    /* If the machine runs out of memory before the sandbox is measured, the kernel should end it and not the worker. */
    dprintf(open("/proc/self/oom_score_adj", O_WRONLY), "1000");
    closefrom(ENTRY_ORDERS_FD + 1);
    if (geteuid() == 0)
        leave_root(words);
    while (**words)
        words++;
    /* bubblewrap's own environment shows in the sandbox's /proc, so it gets none. */
    execvpe(words[1], words + 1, (char *[]){NULL});
    require(false, "cannot run bwrap");
}
