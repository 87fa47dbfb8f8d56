/* accelfarm-ninja.preload lets a running ninja start more steps as the farm grows; see parallelism.h. ninja reads -j
 * once, but asks for the load average before each step. So this turns "-j N" into a limit on the load, and answers with
 * how much room there is. A ninja that does not load it keeps N.
 *
 * It also takes over the start of each step; see ninja_steps.h. It names no C library, so that it loads with any. */
#include "workers/job/ninja_steps.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST 100000

/* ninja has one thread, and makes one pipe for each step. */
static int new_pipe = -1;
static bool is_ninja;
/* Steps can wait only once it has shown how it waits for them. */
static bool polls;
/* After a step has failed, it asks for the load again only if it is to keep going. */
static bool has_given_up;

__attribute__((constructor)) static void start(int count, char **arguments, char **variables)
{
    /* Only glibc gives a constructor its arguments. */
    extern const char *gnu_get_libc_version(void) __attribute__((weak));
    if (!gnu_get_libc_version)
        return;
    const char *program = count > 0 ? strrchr(arguments[0], '/') : NULL;
    if (count < 3 || !program || strcmp(program, "/ninja") != 0 || strcmp(arguments[1], "-j") != 0)
        return;
    is_ninja = true;
    arguments[1] = "-j100000";
    arguments[2] = "-l100000";
    syscall(SYS_fcntl, NINJA_TOKENS, F_SETFD, FD_CLOEXEC);
    for (char **at = variables; *at; at++) {
        if (strncmp(*at, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            continue;
        const char *others = strchr(*at, ':');
        if (others)
            memmove(*at + strlen("LD_PRELOAD="), others + 1, strlen(others));
        for (char **rest = at; !others && *rest; rest++)
            rest[0] = rest[1];
        return;
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int pipe(int ends[2])
{
    int result = (int)syscall(SYS_pipe2, ends, 0);
    new_pipe = result == 0 ? ends[0] : -1;
    return result;
}

/* A step that has the console stays in ninja's process group, and starts at once. */
int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[])
{
    int output = new_pipe;
    short flags = 0;
    new_pipe = -1;
    if (is_ninja && attributes)
        posix_spawnattr_getflags(attributes, &flags);
    if (!(flags & POSIX_SPAWN_SETPGROUP) || output < 0 || strcmp(path, "/bin/sh") != 0 || !arguments[1] ||
        strcmp(arguments[1], "-c") != 0 || !arguments[2]) {
        int failure = posix_spawnp(child, path, actions, attributes, arguments, variables);
        ninja_steps_count_other(is_ninja && !failure);
        return failure;
    }
    *child = ninja_steps_add(arguments[2], variables, attributes, output, polls);
    return 0;
}

int ppoll(struct pollfd *polled, nfds_t count, const struct timespec *timeout, const sigset_t *signals)
{
    polls = is_ninja;
    if (is_ninja && !ninja_steps_advance(has_given_up)) {
        puts("ninja: build stopped: subcommand failed.");
        exit(1);
    }
    struct timespec left = timeout ? *timeout : (struct timespec){0};
    return (int)syscall(SYS_ppoll, polled, count, timeout ? &left : NULL, signals, _NSIG / 8);
}

pid_t waitpid(pid_t child, int *status, int options)
{
    bool is_step = is_ninja && ninja_steps_finish(child, status);
    pid_t ended = is_step ? child : (pid_t)syscall(SYS_wait4, child, status, options, NULL);
    ninja_steps_count_other(-(is_ninja && !is_step && ended > 0));
    has_given_up |= is_ninja && ended > 0 && *status != 0;
    return ended;
}

/* ninja passes an interrupt on to each step's group. */
int kill(pid_t target, int number)
{
    pid_t group = target < 0 ? -ninja_steps_process(-target) : target;
    return target < 0 && group == 0 ? 0 : (int)syscall(SYS_kill, group, number);
}

int getloadavg(double *loads, int count)
{
    has_given_up = false;
    int room = ninja_steps_room(polls);
    for (int i = 0; i < count; i++)
        loads[i] = MOST - room;
    return count;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
