#include "server/upkeep/local_worker.h"

#include "common/base/fs.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct LocalWorker {
    GPtrArray *argv;
    GPid pid;
    int64_t started_at;
};

static void tie_to_parent(void *data G_GNUC_UNUSED)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Ctrl-C reaches the daemon alone, which then stops the worker while it can still say goodbye. */
    setsid();
}

static bool spawn(LocalWorker *worker, int *output, GError **error)
{
    worker->started_at = g_get_monotonic_time();
    /* The database's and the bucket's secrets are no business of a worker. */
    g_auto(GStrv) all = g_get_environ();
    g_autoptr(GPtrArray) environment = text_list_new();
    strv_each (variable, all)
        if (!g_str_has_prefix(variable, "AWS_") && !g_str_has_prefix(variable, "PG"))
            g_ptr_array_add(environment, g_strdup(variable));
    return g_spawn_async_with_pipes(NULL, (char **)worker->argv->pdata, (char **)text_list_words(environment),
                                    G_SPAWN_DO_NOT_REAP_CHILD | (output ? 0 : G_SPAWN_STDOUT_TO_DEV_NULL),
                                    tie_to_parent, NULL, &worker->pid, NULL, output, NULL, error);
}

LocalWorker *local_worker_start(Words arguments, const Latch *stop, GError **error)
{
    g_autofree char *program = fs_find_program("accelfarm-worker", error);
    if (!program)
        return NULL;
    g_autoptr(LocalWorker) worker = g_new0(LocalWorker, 1);
    worker->argv = text_list_new();
    text_list_extend(worker->argv, WORDS(program));
    text_list_extend(worker->argv, arguments);
    auto_fd int output = -1;
    if (!spawn(worker, &output, error))
        return NULL;

    /* The worker prints one line when it is ready. */
    struct pollfd events[] = {{output, POLLIN, 0}, {latch_fd(stop), POLLIN, 0}};
    char line[256];
    if (TEMP_FAILURE_RETRY(poll(events, 2, -1)) > 0 && (events[1].revents || read(output, line, sizeof line) > 0))
        return g_steal_pointer(&worker);
    int status = 0;
    waitpid(worker->pid, &status, 0);
    worker->pid = 0;
    return fail_null(error, WEXITSTATUS(status) == 2 ? FARM_ERROR_INVALID : FARM_ERROR_SYSTEM,
                     "the local worker did not start; mend what it reports above, or pass --no-local-worker");
}

void local_worker_tend(LocalWorker *worker)
{
    if (worker->pid && waitpid(worker->pid, NULL, WNOHANG) == worker->pid) {
        g_warning("the local worker died; starting it again");
        worker->pid = 0;
    }
    g_autoptr(GError) error = NULL;
    if (!worker->pid && g_get_monotonic_time() - worker->started_at > 3 * G_TIME_SPAN_SECOND &&
        !spawn(worker, NULL, &error))
        g_warning("%s", error->message);
}

void local_worker_stop(LocalWorker *worker)
{
    if (worker->pid) {
        kill(worker->pid, SIGINT);
        for (int waited = 0; waitpid(worker->pid, NULL, WNOHANG) == 0; waited++) {
            if (waited == 1000)
                kill(worker->pid, SIGKILL);
            g_usleep(10 * G_TIME_SPAN_MILLISECOND);
        }
    }
    g_ptr_array_unref(worker->argv);
    g_free(worker);
}
