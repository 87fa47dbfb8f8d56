#include "server/daemon.h"

#include "common/config.h"
#include "common/fs.h"
#include "server/activity.h"
#include "server/cache/recent.h"
#include "server/db/cache.h"
#include "server/db/keys.h"
#include "server/db/workers.h"
#include "server/git/access.h"
#include "server/http/server.h"
#include "server/listener.h"
#include "server/local_worker.h"
#include "server/nonces.h"
#include "server/routes/routes.h"
#include "server/scheduler.h"
#include "server/slurm/slurm.h"
#include "server/tls.h"
#include "server/upkeep/evictor.h"
#include "server/upkeep/janitor.h"

#include <stdio.h>

typedef struct {
    const Options *options;
    int lock;
    Farm farm;
    Listener *listener;
    Tls *tls;
    char *url; /* as this machine calls it */
    Server *server;
    LocalWorker *worker;
    Slurm *slurm;
    bool troubled; /* so that a lasting fault is logged once */
} Daemon;

static void daemon_clear(Daemon *daemon)
{
    g_clear_pointer(&daemon->slurm, slurm_stop);
    g_clear_pointer(&daemon->worker, local_worker_stop);
    g_clear_pointer(&daemon->server, server_stop);
    if (daemon->farm.activity)
        activity_tend(&daemon->farm, g_get_real_time(), NULL);
    g_clear_pointer(&daemon->farm.activity, activity_free);
    g_clear_pointer(&daemon->tls, tls_free);
    g_clear_pointer(&daemon->listener, listener_free);
    g_clear_pointer(&daemon->farm.git, git_access_free);
    g_clear_pointer(&daemon->farm.evictor, evictor_free);
    g_clear_pointer(&daemon->farm.nonces, nonces_free);
    g_clear_pointer(&daemon->farm.recent, recent_free);
    g_clear_pointer(&daemon->farm.memo, digest_memo_free);
    g_clear_pointer(&daemon->farm.store, store_free);
    g_clear_pointer(&daemon->farm.db, db_free);
    g_free(daemon->farm.public_url);
    g_free(daemon->url);
    fd_close(&daemon->lock);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Daemon, daemon_clear)

static char *state_path(const Daemon *daemon, const char *name)
{
    return g_build_filename(daemon->options->state, name, NULL);
}

static bool open_state(Daemon *daemon, GError **error)
{
    g_autofree char *lock = state_path(daemon, "lock");
    g_autofree char *database = state_path(daemon, "farm.db");
    g_autofree char *blobs = state_path(daemon, "blobs");
    g_autofree char *key = state_path(daemon, "farm.key");
    auto_fd int folder = fs_make_folder(daemon->options->state, 0700, error);
    if (folder < 0)
        return false;
    daemon->lock = fs_lock(lock, error);
    if (daemon->lock < 0) {
        g_prefix_error(error, "is accelfarmd already running here? ");
        return false;
    }
    Farm *farm = &daemon->farm;
    farm->db = db_open(database, error);
    farm->store = farm->db ? store_open(blobs, error) : NULL;
    if (!farm->store)
        return false;
    store_drop_unfinished(farm->store);
    farm->memo = digest_memo_open(daemon->options->state);
    farm->nonces = nonces_new(farm->db);
    farm->recent = recent_new();
    farm->activity = activity_new();
    farm->evictor = evictor_new(farm, blobs, daemon->options->max_bytes, daemon->options->free_bytes);
    return key_load_or_create(key, &farm->key, error) && evictor_recount(farm->evictor, error) &&
           scheduler_resume(farm, error);
}

static bool open_git(Daemon *daemon, const Latch *stop, GError **error)
{
    const Options *options = daemon->options;
    g_autofree char *mirrors = state_path(daemon, "git");
    daemon->farm.git = git_access_new(mirrors, (Words)options->allow_git, options->git_seconds, stop, error);
    return daemon->farm.git;
}

static bool open_listener(Daemon *daemon, GError **error)
{
    const Options *options = daemon->options;
    daemon->listener = listener_open(options->listen, error);
    if (!daemon->listener)
        return false;
    if (options->tls_cert || !daemon->listener->loopback) {
        daemon->tls = options->tls_cert ? tls_load(options->tls_cert, options->tls_key, error)
                                        : tls_load_own(options->state, error);
        if (!daemon->tls)
            return false;
        daemon->farm.tls_pin = daemon->tls->self_signed ? daemon->tls->pin : NULL;
    }
    const char *scheme = daemon->tls ? "https://" : "http://";
    daemon->url = g_strconcat(scheme, daemon->listener->local_address, NULL);
    daemon->farm.public_url = options->public_url ? g_strdup(options->public_url)
                                                  : g_strconcat(scheme, daemon->listener->public_address, NULL);
    return true;
}

/* Keeps the key in `path` while the farm accepts it. A lost or revoked one is replaced, so the owner cannot be locked
 * out. */
static bool provide_key(const Daemon *daemon, const char *path, const char *name, const char *role, KeyPair *key,
                        GError **error)
{
    Db *db = daemon->farm.db;
    g_autoptr(Config) config = config_load(path, NULL);
    g_autoptr(json_t) known = config ? keys_find(db, config->key.public_key.hex, error) : json_null();
    if (config && json_is_object(known) && json_int(known, "revoked_at") == 0) {
        *key = config->key;
        return true;
    }
    *key = key_generate();
    return known && db_discard(keys_revoke(db, DEFAULT_NAMESPACE, NULL, name, error)) &&
           keys_add(db, &(NewKey){key->public_key.hex, DEFAULT_NAMESPACE, name, role, MAIN_SCOPE, 0, "key"}, error);
}

static bool write_config(const Daemon *daemon, const char *path, const KeyPair *key, GError **error)
{
    g_autoptr(json_t) config =
        config_describe(daemon->url, key, &daemon->farm.key.public_key, daemon->tls ? daemon->tls->pin : NULL);
    g_autofree char *text = json_pretty(config);
    return fs_write_secret(path, text, error);
}

static bool start(Daemon *daemon, const Latch *stop, GError **error)
{
    g_autofree char *owner_path = state_path(daemon, "client.json");
    g_autofree char *worker_path = state_path(daemon, "worker.json");
    KeyPair owner, worker;
    if (!open_state(daemon, error) || !open_git(daemon, stop, error) || !open_listener(daemon, error) ||
        !provide_key(daemon, owner_path, "owner", "admin", &owner, error) ||
        !provide_key(daemon, worker_path, "local-worker", "worker", &worker, error) ||
        !write_config(daemon, worker_path, &worker, error) ||
        !workers_distrust(daemon->farm.db, worker.public_key.hex, error))
        return false;

    const Tls *tls = daemon->tls;
    daemon->server = server_start(&daemon->farm, routes, g_steal_fd(&daemon->listener->socket),
                                  tls ? tls->certificate : NULL, tls ? tls->key : NULL, error);
    if (!daemon->server)
        return false;
    if (!daemon->options->no_local_worker) {
        daemon->worker = local_worker_start(daemon->options, worker_path, stop, error);
        if (!daemon->worker)
            return false;
    }
    daemon->slurm = slurm_start(&daemon->farm, (Words)daemon->options->slurm, daemon->options->state, error);
    return daemon->slurm && write_config(daemon, owner_path, &owner, error);
}

static void tend(Daemon *daemon, unsigned round)
{
    g_autoptr(GError) error = NULL;
    bool troubled = !janitor_round(&daemon->farm, daemon->options->state, round, g_get_real_time(), &error);
    if (troubled && !daemon->troubled)
        g_warning("%s", error->message);
    daemon->troubled = troubled;
    if (daemon->worker)
        local_worker_tend(daemon->worker);
}

bool daemon_run(const Options *options, const Latch *stop, GError **error)
{
    umask(077);
    g_auto(Daemon) daemon = {.options = options, .lock = -1};
    if (!start(&daemon, stop, error))
        return false;
    printf("listening on %s\n", daemon.url);
    fflush(stdout);
    for (unsigned round = 0; !latch_wait(stop, 1000); round++)
        tend(&daemon, round);
    return true;
}
