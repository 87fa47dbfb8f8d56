#include "workers/job/parallelism.h"

#include "common/base/bundle.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <string.h>
#include <unistd.h>

extern const char script_widen[];

#define TOKENS "tokens"
#define PRELOAD "accelfarm-ninja.preload"
/* A step that waits for the farm is a shell and a launcher, which may have forked. */
#define PROCESSES_PER_STEP 3
#define MAX_STEPS (MAX_MORE_PROCESSES / PROCESSES_PER_STEP)

struct Parallelism {
    int pipe;
    GMutex lock;
    int64_t steps;
    _Atomic int64_t processes;
};

/* As many wait in the queue as run. So no slot idles while a unit is on its way, the farm can start the longest first,
 * and Slurm sees that more workers would help. A build that fails waits for all that it has started, so it is no more.
 */
static int64_t steps_for(int64_t slots)
{
    return CLAMP(2 * slots, 2, MAX_STEPS);
}

/* NULL where the job has none. */
static char *find_tool(const Job *job, const char *name)
{
    const System *system = job->toolchain->site->system;
    g_autofree char *lent_folder = system ? g_strdup(system->lent) : bundle_own_home();
    g_auto(GStrv) folders = g_strsplit(job_variable(job, "PATH"), ":", -1);
    strv_each (folder, folders) {
        g_autofree char *path = path_join(folder, name);
        const char *lent = lent_folder ? path_below(path, LAYOUT_LENT) : NULL;
        g_autofree char *real = system && !lent ? system_real_path(system, path) : NULL;
        g_autofree char *here = lent ? path_join(lent_folder, lent) : system_path(system, real ? real : path);
        if ((real || lent || !system) && g_file_test(here, G_FILE_TEST_IS_EXECUTABLE))
            return g_steal_pointer(&path);
    }
    return NULL;
}

bool parallelism_set_up(Job *job, GError **error)
{
    g_autofree char *steps = g_strdup_printf("%d", (int)CLAMP(job->task->lease->grant->farm_slots + 1, 2, MAX_STEPS));
    job_set_variable(job, "ACCELFARM_JOBS", steps);
    bool is_chosen = job->settings->env && g_hash_table_contains(job->settings->env, "ACCELFARM_JOBS");
    strv_each (name, is_chosen ? NULL : WORDS("ninja", "make", "gmake")) {
        g_autofree char *tool = find_tool(job, name);
        g_autofree char *quoted = tool ? g_shell_quote(tool) : NULL;
        g_autofree char *script = tool ? g_strconcat("#!/bin/sh\ntool=", quoted, "\n", script_widen, NULL) : NULL;
        g_autofree char *file = path_join("bin", name);
        if (script && !job_write(job, file, script, error))
            return false;
    }
    return job_write(job, PRELOAD, "", error);
}

Parallelism *parallelism_open(const Job *job, Sandbox *sandbox, Command *command, GError **error)
{
    g_autofree char *preload = fs_find_program(PRELOAD, error);
    /* By now the plan is sealed, so its digest does not depend on the size of the farm. */
    g_autofree char *steps = g_strconcat(job_variable(job, "ACCELFARM_JOBS"), "\n", NULL);
    if (!preload || !job_write(job, "steps", steps, error))
        return NULL;
    auto_fd int pipe = mkfifoat(job->workspace, "plan/" TOKENS, 0600) == 0
                           ? openat(job->workspace, "plan/" TOKENS, O_RDWR | O_NONBLOCK | O_CLOEXEC)
                           : -1;
    if ((pipe < 0 && !fail_errno(error, "cannot make the job's pipe")) || !sandbox_give(pipe, "", error))
        return NULL;
    sandbox_bind(sandbox, preload, LAYOUT_PLAN "/" PRELOAD, false);
    Parallelism *parallelism = g_new(Parallelism, 1);
    *parallelism = (Parallelism){g_steal_fd(&pipe), .steps = 1};
    g_mutex_init(&parallelism->lock);
    command->limits.more_processes = &parallelism->processes;
    parallelism_follow(job->task->lease->grant->farm_slots, parallelism);
    return parallelism;
}

void parallelism_free(Parallelism *parallelism)
{
    fd_close(&parallelism->pipe);
    g_mutex_clear(&parallelism->lock);
    g_free(parallelism);
}

void parallelism_follow(int64_t slots, void *context)
{
    Parallelism *parallelism = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&parallelism->lock);
    int64_t more = steps_for(slots) - parallelism->steps;
    g_autofree char *tokens = more > 0 ? g_strnfill((size_t)more, '+') : NULL;
    if (!tokens)
        return;
    parallelism->steps += more;
    parallelism->processes = PROCESSES_PER_STEP * parallelism->steps;
    fs_write_all(parallelism->pipe, tokens, (size_t)more, TOKENS, NULL);
}
