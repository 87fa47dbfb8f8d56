#include "server/upkeep/local_worker.h"

#include "common/base/fs.h"
#include "common/base/text.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct LocalWorker {
    GStrv argv;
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
    return g_spawn_async_with_pipes(NULL, worker->argv, (char **)text_list_words(environment),
                                    G_SPAWN_DO_NOT_REAP_CHILD | (output ? 0 : G_SPAWN_STDOUT_TO_DEV_NULL),
                                    tie_to_parent, NULL, &worker->pid, NULL, output, NULL, error);
}

static GStrv command_line(const char *program, const Options *options, const char *config, Words secrets)
{
    g_autofree char *state = g_build_filename(options->state, "worker", NULL);
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    g_strv_builder_add_many(argv, program, "--config", config, "--state", state, "--name", "local", NULL);
    strv_each (secret, secrets)
        g_strv_builder_add_many(argv, "--hide", secret, NULL);
    /* The farm's own store is on the same disk, so the worker's copy of it can be small. */
    g_autofree char *cache_size = g_strdup_printf("%" G_GINT64_FORMAT, options->max_bytes / 20);
    g_strv_builder_add_many(argv, "--cache-size", cache_size, NULL);
    if (options->slots)
        g_strv_builder_add_many(argv, "--slots", options->slots, NULL);
    strv_each (toolchain, options->toolchains)
        g_strv_builder_add_many(argv, "--toolchain", toolchain, NULL);
    return g_strv_builder_end(argv);
}

LocalWorker *local_worker_start(const Options *options, const char *config, Words secrets, const Latch *stop,
                                GError **error)
{
    g_autofree char *program = fs_find_program("accelfarm-worker", error);
    if (!program)
        return NULL;
    g_autoptr(LocalWorker) worker = g_new0(LocalWorker, 1);
    worker->argv = command_line(program, options, config, secrets);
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
    fail(error, WEXITSTATUS(status) == 2 ? FARM_ERROR_INVALID : FARM_ERROR_SYSTEM,
         "the local worker did not start; mend what it reports above, or pass --no-local-worker");
    return NULL;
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
    g_strfreev(worker->argv);
    g_free(worker);
}
