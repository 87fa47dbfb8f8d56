/* accelfarm-ninja.preload lets a running ninja start more steps as the farm grows; see parallelism.h. ninja reads -j
 * once, but asks for the load average before each step. So this turns "-j N" into a limit on the load, and answers with
 * how much room there is. A ninja that does not load it keeps N.
 *
 * It also offers each step to the worker, and starts no process for one that the worker has done; see unit/step.h.
 * It names no C library, so that it loads with any. */
#include "workers/job/ninja_steps.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/types.h>

#define TOKENS 8 /* the descriptor from widen.sh */
#define MOST 100000
/* No process has such an id. */
#define NO_PROCESS (1 << 30)

long syscall(long number, ...);
/* These take the places of the C library's. */
int getloadavg(double *loads, int count);
int pipe(int ends[2]);
pid_t waitpid(pid_t child, int *status, int options);

/* ninja has one thread, and makes one pipe for each step. */
static int running;
static bool is_ninja, has_new_pipe;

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
    syscall(SYS_fcntl, TOKENS, F_SETFD, FD_CLOEXEC);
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

int pipe(int ends[2])
{
    running++;
    has_new_pipe = true;
    return (int)syscall(SYS_pipe2, ends, 0);
}

/* ninja learns that a step has ended from its pipe. It waits for a signal only where it has made none. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[])
{
    bool may_skip = is_ninja && has_new_pipe && strcmp(path, "/bin/sh") == 0 && arguments[1] &&
                    strcmp(arguments[1], "-c") == 0 && arguments[2];
    has_new_pipe = false;
    if (!may_skip || !ninja_steps_offer(arguments[2], variables))
        return posix_spawnp(child, path, actions, attributes, arguments, variables);
    *child = NO_PROCESS;
    return 0;
}

pid_t waitpid(pid_t child, int *status, int options)
{
    if (child == NO_PROCESS)
        *status = 0;
    pid_t ended = child == NO_PROCESS ? child : (pid_t)syscall(SYS_wait4, child, status, options, NULL);
    running -= ended > 0 && running > 0;
    return ended;
}

int getloadavg(double *loads, int count)
{
    int tokens = 0;
    syscall(SYS_ioctl, TOKENS, FIONREAD, &tokens);
    for (int i = 0; i < count; i++)
        loads[i] = MOST - (tokens + 1 - running);
    return count;
}
