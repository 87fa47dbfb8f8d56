#include "common/base/git_program.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_OUTPUT (2 * GIB)

static void set_up_child(void *data G_GNUC_UNUSED)
{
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

static bool await(const GitProgram *git, GPid pid, int *status, GError **error)
{
    for (int pause = 1; waitpid(pid, status, WNOHANG) == 0; pause = MIN(pause + 1, 50)) {
        bool cancelled = latch_wait(git->cancel, pause);
        if (cancelled || (git->deadline && g_get_monotonic_time() > git->deadline)) {
            end_group(pid);
            return cancelled ? fail(error, FARM_ERROR_CANCELLED, "the farm is stopping")
                             : fail(error, FARM_ERROR_SOURCE,
                                    "the server did not finish in time; accelfarmd's --git-timeout allows more");
        }
    }
    return true;
}

static bool complain(int complaints, GError **error)
{
    char text[600] = "";
    if (pread(complaints, text, sizeof text - 1, 0) <= 0)
        return fail(error, FARM_ERROR_SOURCE, "git failed, and did not say why");
    g_autofree char *line = text_printable(g_strstrip(text));
    return fail(error, FARM_ERROR_SOURCE, "%s", line + (g_str_has_prefix(line, "fatal: ") ? strlen("fatal: ") : 0));
}

GBytes *git_program_run(const GitProgram *git, Words arguments, const char *input, GError **error)
{
    g_autoptr(GPtrArray) argv = text_list_new();
    /* With fsmonitor off, git runs nothing that a repository names. */
    text_list_extend(argv, WORDS("git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "-C", git->folder));
    text_list_extend(argv, arguments);
    auto_fd int in = memfd_create("input", MFD_CLOEXEC);
    auto_fd int out = memfd_create("output", MFD_CLOEXEC);
    auto_fd int err = memfd_create("complaints", MFD_CLOEXEC);
    if (in < 0 || out < 0 || err < 0)
        return fail_errno_null(error, "cannot run git");
    GPid pid;
    int status = -1;
    if ((input && !fs_write_all(in, input, strlen(input), "git's input", error)) || lseek(in, 0, SEEK_SET) < 0 ||
        !g_spawn_async_with_pipes_and_fds(NULL, text_list_words(argv), git->environment,
                                          G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH, set_up_child, NULL, in, out,
                                          err, NULL, NULL, 0, &pid, NULL, NULL, NULL, error) ||
        !await(git, pid, &status, error) || (status != 0 && !complain(err, error)))
        return NULL;
    lseek(out, 0, SEEK_SET);
    return fs_read_fd(out, "git's output", MAX_OUTPUT, error);
}

char *git_program_text(const GitProgram *git, Words arguments, GError **error)
{
    g_autoptr(GBytes) output = git_program_run(git, arguments, NULL, error);
    if (!output)
        return NULL;
    size_t size;
    const char *text = g_bytes_get_data(output, &size);
    return g_strchomp(g_strndup(size ? text : "", size));
}
