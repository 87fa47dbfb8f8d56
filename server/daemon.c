#include "server/daemon.h"

#include "common/base/fs.h"
#include "common/net/config.h"
#include "server/activity/activity.h"
#include "server/auth/identity.h"
#include "server/auth/nonces.h"
#include "server/auth/rates.h"
#include "server/db/lookup_cache.h"
#include "server/db/settings.h"
#include "server/db/workers.h"
#include "server/http/anonymous_connections.h"
#include "server/http/listener.h"
#include "server/http/server.h"
#include "server/routes/routes.h"
#include "server/secrets.h"
#include "server/slurm/slurm.h"
#include "server/sources/access.h"
#include "server/store/copies.h"
#include "server/store/evictor.h"
#include "server/store/folder_owner.h"
#include "server/store/memory_budget.h"
#include "server/store/roster.h"
#include "server/store/state.h"
#include "server/upkeep/health.h"
#include "server/upkeep/janitor.h"
#include "server/upkeep/local_worker.h"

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
    Janitor *janitor;
} Daemon;

static void daemon_clear(Daemon *daemon)
{
    daemon->farm.is_changing = true;
    g_clear_pointer(&daemon->slurm, slurm_stop);
    g_clear_pointer(&daemon->worker, local_worker_stop);
    g_clear_pointer(&daemon->janitor, janitor_stop);
    if (daemon->farm.copies)
        copies_close(daemon->farm.copies);
    g_clear_pointer(&daemon->server, server_stop);
    if (daemon->farm.activity)
        activity_tend(&daemon->farm, g_get_real_time(), NULL);
    g_clear_pointer(&daemon->farm.activity, activity_free);
    g_clear_pointer(&daemon->tls, tls_free);
    g_clear_pointer(&daemon->listener, listener_free);
    g_clear_pointer(&daemon->farm.git, git_access_free);
    g_clear_pointer(&daemon->farm.evictor, evictor_free);
    g_clear_pointer(&daemon->farm.health, health_free);
    g_clear_pointer(&daemon->farm.nonces, nonces_free);
    g_clear_pointer(&daemon->farm.lookups, lookup_cache_free);
    g_clear_pointer(&daemon->farm.budget, memory_budget_free);
    g_clear_pointer(&daemon->farm.anonymous, anonymous_connections_free);
    g_clear_pointer(&daemon->farm.rates, rates_free);
    g_clear_pointer(&daemon->farm.memo, digest_memo_free);
    g_clear_pointer(&daemon->farm.copies, copies_free);
    state_close(&daemon->farm);
    g_free(daemon->farm.public_url);
    g_free(daemon->url);
    fd_close(&daemon->lock);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Daemon, daemon_clear)

static bool check_company(const Daemon *daemon, GError **error)
{
    bool alone = true;
    return (daemon->farm.bucket || db_claim(daemon->farm.db, &alone, error)) &&
           (alone || fail(error, FARM_ERROR_CONFLICT,
                          "another daemon serves this database; several can only do so with --blobs"));
}

static bool open_state(Daemon *daemon, const Latch *stop, GError **error)
{
    const Options *options = daemon->options;
    Farm *farm = &daemon->farm;
    daemon->lock = state_check_or_new(options, error) ? state_lock(options, error) : -1;
    if (daemon->lock < 0 || !state_open(options, stop, farm, error) || !check_company(daemon, error) ||
        (farm->bucket && !roster_check_bucket(farm->db, farm->bucket, error)))
        return false;
    g_autofree char *blobs = state_path(options, "blobs");
    store_drop_unfinished(farm->store);
    farm->memo = digest_memo_open(options->state);
    farm->copies = farm->bucket ? copies_new(farm, blobs, options->cache_bytes) : NULL;
    farm->nonces = nonces_new(farm->db);
    farm->lookups = lookup_cache_new();
    farm->budget = memory_budget_new();
    farm->anonymous = anonymous_connections_new();
    farm->rates = rates_new(options->requests_per_second);
    farm->activity = activity_new();
    farm->evictor = evictor_new(farm, blobs, options->max_bytes, options->free_bytes);
    farm->health = health_new(farm, blobs, error);
    return farm->health && settings_drop(farm->db, SETTING_MOVE, NULL, error) &&
           identity_signing_key(farm->db, &farm->key, error);
}

/* This must follow the owner's key: a claim beside a database without keys would look like a loss. */
static bool claim_blobs(const Daemon *daemon, GError **error)
{
    const Farm *farm = &daemon->farm;
    g_autofree char *blobs = state_path(daemon->options, "blobs");
    if (!farm->bucket)
        return folder_owner_claim(daemon->options, blobs, farm->db, error);
    g_autoptr(Roster) roster =
        roster_renew(farm->db, farm->bucket, error) ? roster_read(farm->db, farm->bucket, error) : NULL;
    g_autoptr(GPtrArray) others = roster ? roster_describe_others(roster) : NULL;
    strv_each (sentence, others ? others->pdata : NULL)
        g_warning("%s", sentence);
    return roster;
}

static bool open_git(Daemon *daemon, const Latch *stop, GError **error)
{
    const Options *options = daemon->options;
    g_autofree char *mirrors = state_path(options, "git");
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
                                        : identity_certificate(daemon->farm.db, error);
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

static bool write_config(const Daemon *daemon, const char *path, const KeyPair *key, GError **error)
{
    g_autoptr(json_t) config =
        config_describe(daemon->url, key, &daemon->farm.key.public_key, daemon->tls ? daemon->tls->pin : NULL);
    g_autofree char *text = json_pretty(config);
    return fs_write_secret(path, text, error);
}

/* A local worker's toolchains may have changed while the daemon was down. */
static bool provide_worker(const Daemon *daemon, const char *path, GError **error)
{
    KeyPair key;
    if (daemon->options->no_local_worker && !g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    return identity_worker_key(daemon->farm.db, daemon->options, path, &key, error) &&
           write_config(daemon, path, &key, error) && workers_distrust(daemon->farm.db, key.public_key.hex, error);
}

static bool start(Daemon *daemon, const Latch *stop, GError **error)
{
    const Options *options = daemon->options;
    g_autofree char *owner_path = state_path(options, "client.json");
    g_autofree char *worker_path = state_path(options, "worker.json");
    KeyPair owner;
    if (!open_state(daemon, stop, error) || !open_git(daemon, stop, error) || !open_listener(daemon, error) ||
        !identity_owner_key(daemon->farm.db, options, owner_path, &owner, error) || !claim_blobs(daemon, error) ||
        !provide_worker(daemon, worker_path, error) || !workers_forgive(daemon->farm.db, error))
        return false;

    const Tls *tls = daemon->tls;
    daemon->farm.is_changing = !options->no_local_worker;
    daemon->server = server_start(&daemon->farm, routes, g_steal_fd(&daemon->listener->socket),
                                  tls ? tls->certificate : NULL, tls ? tls->key : NULL, error);
    if (!daemon->server)
        return false;
    daemon->janitor = janitor_start(&daemon->farm, options->state);
    g_autoptr(GPtrArray) secrets = secrets_of_daemon(options, daemon->farm.git);
    if (!options->no_local_worker) {
        daemon->worker = local_worker_start(options, worker_path, text_list_words(secrets), stop, error);
        if (!daemon->worker)
            return false;
    }
    daemon->farm.is_changing = false;
    daemon->slurm = slurm_start(&daemon->farm, (Words)options->slurm, options->state, text_list_words(secrets), error);
    return daemon->slurm && write_config(daemon, owner_path, &owner, error);
}

bool daemon_run(const Options *options, const Latch *stop, GError **error)
{
    g_auto(Daemon) daemon = {.options = options, .lock = -1};
    if (!start(&daemon, stop, error))
        return false;
    printf("listening on %s\n", daemon.url);
    fflush(stdout);
    while (!latch_wait(stop, 1000)) {
        anonymous_connections_sweep(daemon.farm.anonymous, g_get_monotonic_time());
        if (daemon.worker)
            local_worker_tend(daemon.worker);
    }
    return true;
}
