#include "workers/worker.h"

#include "common/base/fs.h"
#include "common/base/secrets.h"
#include "workers/environments/roots.h"
#include "workers/farm/session.h"
#include "workers/sandbox/obstacle.h"
#include "workers/slot.h"
#include "workers/targets/targets.h"

#include <stdio.h>

typedef struct {
    const Options *options;
    Latch *drain, *stop;
    Worker worker;
    Session *session;
    int lock;
    char *id;
    char *alive;
    GPtrArray *secrets;
    Latch *news;
} Parts;

static void parts_clear(Parts *parts)
{
    Worker *worker = &parts->worker;
    latch_set(parts->stop);
    g_clear_pointer(&worker->toolbox, toolbox_free);
    g_clear_pointer(&worker->roots, roots_free);
    g_clear_pointer(&worker->memo, digest_memo_free);
    g_clear_pointer(&worker->blobs, blob_cache_free);
    g_clear_pointer(&worker->store, store_free);
    g_clear_pointer(&worker->config, config_free);
    memory_guard_free(worker->guard);
    blob_memo_free(worker->blob_memo);
    g_clear_pointer(&parts->secrets, g_ptr_array_unref);
    g_free(worker->workspaces);
    g_free(worker->launcher);
    g_free(parts->id);
    g_free(parts->alive);
    latch_free(parts->news);
    fd_close(&parts->lock);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Parts, parts_clear)

/* A worker that comes back under the same id lets the farm hand out its old work at once. */
static bool load_id(Parts *parts, const char *path, GError **error)
{
    if (g_file_get_contents(path, &parts->id, NULL, NULL) && text_check_name("an id", parts->id, NULL))
        return true;
    g_free(parts->id);
    parts->id = text_random_hex(16);
    return fs_write_secret(path, parts->id, error);
}

static bool open_state(Parts *parts, GError **error)
{
    Worker *worker = &parts->worker;
    auto_fd int folder = fs_make_folder(parts->options->state, 0700, error);
    if (folder < 0)
        return false;
    g_autofree char *state = fs_real_path(parts->options->state);
    g_autofree char *lock = g_build_filename(state, "lock", NULL);
    g_autofree char *id = g_build_filename(state, "id", NULL);
    g_autofree char *blobs = g_build_filename(state, "blobs", NULL);
    parts->lock = fs_lock(lock, error);
    if (parts->lock < 0) {
        g_prefix_error(error, "each worker needs a --name or a --state of its own: ");
        return false;
    }
    worker->workspaces = g_build_filename(state, "work", NULL);
    parts->alive = g_build_filename(state, "alive", NULL);
    worker->memo = contents_open_memo(state);
    worker->store = store_open(blobs, error);
    if (!worker->store || !load_id(parts, id, error) || !fs_remove(folder, "work", error))
        return false;
    g_autofree char *environments = g_build_filename(state, "environments", NULL);
    worker->roots = roots_open(environments, parts->options->environments_size, targets_all, parts->news, error);
    if (!worker->roots)
        return false;
    store_drop_unfinished(worker->store);
    worker->blobs = blob_cache_new(worker->store, blobs, parts->options->cache_size);
    return mkdirat(folder, "work", 0700) == 0 || fail_errno(error, "cannot create '%s'", worker->workspaces);
}

static json_t *describe_toolchains(void *context)
{
    const Worker *worker = context;
    json_t *toolchains = toolbox_describe(worker->toolbox);
    json_array_append_new(toolchains, roots_describe(worker->roots));
    return toolchains;
}

static bool start(Parts *parts, GError **error)
{
    Worker *worker = &parts->worker;
    const Options *options = parts->options;
    worker->config = config_load(options->config, error);
    worker->launcher = worker->config ? fs_find_program("accelfarm", error) : NULL;
    if (!worker->launcher || !open_state(parts, error))
        return false;

    parts->secrets = secrets_of_user();
    secrets_add(parts->secrets, options->config);
    secrets_add_folder(parts->secrets, options->state);
    strv_each (path, options->hide)
        secrets_add(parts->secrets, path);
    if (!obstacle_check(worker->workspaces, error))
        return false;

    worker->toolbox = toolbox_open(&(Search){targets_all, (Words)options->toolchains, text_list_words(parts->secrets)},
                                   worker->memo, parts->stop, parts->news, error);
    SessionSettings settings = {options->name, options->slots, options->memory, options->idle_exit,  worker->config,
                                worker->blobs, parts->id,      parts->alive,    describe_toolchains, worker,
                                parts->news,   parts->drain,   parts->stop};
    parts->session = worker->toolbox ? session_open(&settings, error) : NULL;
    return parts->session;
}

static void announce(const Worker *worker)
{
    g_autoptr(Inventory) inventory = toolbox_latest(worker->toolbox);
    list_each (const Toolchain, toolchain, inventory->toolchains)
        g_message("offering %s from %s", toolchain->selector, toolchain->site->folder);
    if (inventory->toolchains->len == 0)
        g_message("found no toolchain, so it takes only work that declares an environment");
    printf("working for %s\n", worker->config->url);
    fflush(stdout);
}

bool worker_run(const Options *options, Latch *drain, Latch *stop, GError **error)
{
    sandbox_init_process();
    if (options->check)
        return obstacle_check("/usr", error) && puts("this machine can be a worker") >= 0;
    g_auto(Parts) parts = {
        options,
        drain,
        stop,
        {.memory = options->memory, .max_disk = options->max_disk, memory_guard_new(options->memory), blob_memo_new()},
        .lock = -1,
        .news = latch_new()};
    g_autoptr(GError) cause = NULL;
    if (!start(&parts, &cause))
        return (error_is(cause, FARM_ERROR_CANCELLED) && latch_is_set(drain)) || fail_with(error, &cause);
    announce(&parts.worker);
    slots_run(&parts.worker, session_leases(parts.session), options->slots);
    return session_close(parts.session, error);
}
