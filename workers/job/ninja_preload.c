/* accelfarm-ninja.preload lets a running ninja start more steps as the farm grows; see parallelism.h. ninja reads -j
 * once, but asks for the load average before each step. So this turns "-j N" into a limit on the load, and answers with
 * how much room there is. A ninja that does not load it keeps N. It names no C library, so that it loads with any. */
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/types.h>

#define TOKENS 8 /* the descriptor from widen.sh */
#define MOST 100000

long syscall(long number, ...);
/* These take the places of the C library's. */
int getloadavg(double *loads, int count);
int pipe(int ends[2]);
pid_t waitpid(pid_t child, int *status, int options);

/* ninja has one thread, and makes one pipe for each step. */
static int running;

__attribute__((constructor)) static void start(int count, char **arguments, char **variables)
{
    /* Only glibc gives a constructor its arguments. */
    extern const char *gnu_get_libc_version(void) __attribute__((weak));
    if (!gnu_get_libc_version)
        return;
    const char *program = count > 0 ? strrchr(arguments[0], '/') : NULL;
    if (count < 3 || !program || strcmp(program, "/ninja") != 0 || strcmp(arguments[1], "-j") != 0)
        return;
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
    return (int)syscall(SYS_pipe2, ends, 0);
}

pid_t waitpid(pid_t child, int *status, int options)
{
    pid_t ended = (pid_t)syscall(SYS_wait4, child, status, options, NULL);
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
