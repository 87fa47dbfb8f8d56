#include "common/base/child.h"

#include "common/base/fs.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void set_up_child(void *data)
{
    rlim_t largest = (rlim_t)((const Child *)data)->largest_file;
    if (largest)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){largest, largest});
    signal(SIGPIPE, SIG_DFL);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

/* Asked politely, git removes its lock files. Its helpers are in its process group. */
static void end_group(GPid pid)
{
    kill(-pid, SIGTERM);
    g_usleep(200 * G_TIME_SPAN_MILLISECOND);
    kill(-pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static bool await(const Child *child, GPid pid, int *status, GError **error)
{
    for (int pause = 1; waitpid(pid, status, WNOHANG) == 0; pause = MIN(pause + 1, 50)) {
        bool cancelled = latch_wait(child->cancel, pause);
        if (cancelled || (child->deadline && g_get_monotonic_time() > child->deadline)) {
            end_group(pid);
            return cancelled ? fail(error, FARM_ERROR_CANCELLED, "the farm is stopping")
                             : fail(error, FARM_ERROR_SOURCE,
                                    "the server did not finish in time; accelfarmd's --git-timeout allows more");
        }
    }
    return true;
}

static char *read_complaint(int complaints, const char *name)
{
    char text[1000] = "";
    off_t start = MAX(lseek(complaints, 0, SEEK_END) - (off_t)sizeof text + 1, 0);
    return pread(complaints, text, sizeof text - 1, start) > 0
               ? text_printable(g_strdelimit(g_strstrip(text), "\n", ' '))
               : g_strdup_printf("%s failed, and did not say why", name);
}

GBytes *child_run(const Child *child, char **complaint, GError **error)
{
    const char *name = child->arguments[0];
    auto_fd int in = memfd_create("input", MFD_CLOEXEC);
    auto_fd int out = memfd_create("output", MFD_CLOEXEC);
    auto_fd int err = memfd_create("complaints", MFD_CLOEXEC);
    if (in < 0 || out < 0 || err < 0)
        return fail_errno_null(error, "cannot run %s", name);
    g_autofree char *input = g_strconcat(name, "'s input", NULL), *output = g_strconcat(name, "'s output", NULL);
    GPid pid;
    int status = -1;
    if ((child->input && !fs_write_all(in, child->input, strlen(child->input), input, error)) ||
        lseek(in, 0, SEEK_SET) < 0 ||
        !g_spawn_async_with_pipes_and_fds(child->folder, child->arguments, child->environment,
                                          G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH, set_up_child, (void *)child,
                                          in, out, err, NULL, NULL, 0, &pid, NULL, NULL, NULL, error) ||
        !await(child, pid, &status, error))
        return NULL;
    if (status != 0)
        *complaint = read_complaint(err, name);
    lseek(out, 0, SEEK_SET);
    return fs_read_fd(out, output, child->limit, error);
}
