#include "server/daemon.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/secrets.h"
#include "common/net/config.h"
#include "server/db/postgres.h"
#include "server/db/settings.h"
#include "server/http/listener.h"
#include "server/http/server.h"
#include "server/routes/routes.h"
#include "server/slurm/slurm.h"
#include "server/slurm/slurm_capacity.h"
#include "server/sources/answers.h"
#include "server/store/roster.h"
#include "server/store/state.h"
#include "server/upkeep/local_worker.h"
#include "server/web/pages.h"

#include <stdio.h>

typedef struct {
    const Options *options;
    const Places *places;
    const Latch *stop;
    int lock;
    Storage storage;
    Queue queue;
    Identity identity;
    Services services;
    Listener listener;
    Tls *tls;
    char *url; /* as this machine calls it */
    Server *server;
    LocalWorker *worker;
    Slurm *slurm;
} Daemon;

static void daemon_clear(Daemon *daemon)
{
    Services *services = &daemon->services;
    services->is_changing = true;
    g_clear_pointer(&daemon->slurm, slurm_stop);
    g_clear_pointer(&daemon->worker, local_worker_stop);
    if (services->janitor)
        janitor_stop(services->janitor);
    if (daemon->storage.copies)
        copies_close(daemon->storage.copies);
    g_clear_pointer(&daemon->server, server_stop);
    if (services->activity)
        activity_tend(services->activity, g_get_real_time(), NULL);
    g_clear_pointer(&services->activity, activity_free);
    g_clear_pointer(&services->archives, archives_free);
    g_clear_pointer(&services->access, access_free);
    g_clear_pointer(&services->janitor, janitor_free);
    g_clear_pointer(&services->portable, portable_free);
    g_clear_pointer(&services->nonces, nonces_free);
    g_clear_pointer(&services->lookups, lookup_cache_free);
    g_clear_pointer(&daemon->tls, tls_free);
    listener_clear(&daemon->listener);
    storage_clear(&daemon->storage);
    g_free(daemon->identity.public_url);
    g_free(daemon->url);
    fd_close(&daemon->lock);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Daemon, daemon_clear)

static bool check_company(const Storage *storage, GError **error)
{
    bool alone = true;
    return (storage->bucket || db_claim(storage->db, &alone, error)) &&
           (alone || fail(error, FARM_ERROR_CONFLICT,
                          "another daemon serves this database; several can only do so with --blobs"));
}

static bool open_storage(Daemon *daemon, GError **error)
{
    const Options *options = daemon->options;
    const Places *places = daemon->places;
    Storage *storage = &daemon->storage;
    daemon->lock = state_find(places, true, storage, error) ? state_lock(places, error) : -1;
    if (daemon->lock < 0 || !state_open(places, daemon->stop, storage, error) || !check_company(storage, error) ||
        (storage->bucket && !roster_check_bucket(storage->db, storage->bucket, error)))
        return false;
    store_drop_unfinished(storage->store);
    storage->memo = digest_memo_open(places->state);
    if (storage->bucket)
        storage->copies =
            copies_new(storage->db, storage->store, storage->bucket, places->folder, options->cache_bytes);
    storage->evictor = evictor_new(storage->db, storage->store, storage->copies, places->folder, options->max_bytes,
                                   options->free_bytes);
    storage->budget = memory_budget_new();
    return true;
}

static bool check_fetches(void *services, const FetchCheck *check, bool *hold, GError **error)
{
    g_autoptr(Visit) visit =
        visit_begin(((Services *)services)->access, check->namespace, check->watch, check->may_wait ? error : NULL);
    *hold = visit && answers_hold(visit, check->request, check->fetched, check->may_wait);
    return visit || !check->may_wait;
}

static bool open_services(Daemon *daemon, GError **error)
{
    const Storage *storage = &daemon->storage;
    Db *db = storage->db;
    Services *services = &daemon->services;
    daemon->queue = (Queue){db, storage, &slurm_provider, check_fetches, services};
    *services = (Services){db, storage, &daemon->queue, &daemon->identity, .reply_problem_page = pages_reply_problem};
    services->lookups = daemon->queue.lookups = lookup_cache_new();
    services->nonces = nonces_new(db, daemon->places->state);
    services->activity = activity_new(db);
    services->archives = archives_new(storage);
    services->portable = portable_new(daemon->places->state);
    services->janitor = janitor_new(&daemon->queue, services->activity, services->nonces, daemon->places, error);
    if (!services->janitor || !settings_drop(db, SETTING_MOVE, NULL, error) ||
        !identity_signing_key(db, &daemon->identity.key, error))
        return false;
    services->access = access_new(storage, daemon->places->mirrors, daemon->options->allowed,
                                  daemon->options->git_seconds, daemon->stop, error);
    return services->access;
}

/* This must follow the owner's key: a claim beside a database without keys would look like a loss. */
static bool claim_blobs(const Places *places, const Storage *storage, GError **error)
{
    if (!storage->bucket)
        return state_claim_blobs(places, storage->db, error);
    g_autoptr(GPtrArray) others = roster_renew(storage->db, storage->bucket, error)
                                      ? roster_describe_others(storage->db, storage->bucket, error)
                                      : NULL;
    list_each (const char, sentence, others)
        g_warning("%s", sentence);
    return others;
}

static bool open_listener(Daemon *daemon, GError **error)
{
    const Options *options = daemon->options;
    if (!listener_open(&daemon->listener, options->listen, error))
        return false;
    if (options->tls_cert || !daemon->listener.loopback) {
        daemon->tls = options->tls_cert ? tls_load(options->tls_cert, options->tls_key, error)
                                        : identity_certificate(daemon->storage.db, error);
        if (!daemon->tls)
            return false;
        daemon->identity.tls_pin = daemon->tls->self_signed ? daemon->tls->pin : NULL;
    }
    const char *scheme = daemon->tls ? "https://" : "http://";
    daemon->url = g_strconcat(scheme, daemon->listener.local_address, NULL);
    daemon->identity.public_url = options->public_url ? g_strdup(options->public_url)
                                                      : g_strconcat(scheme, daemon->listener.public_address, NULL);
    return true;
}

static bool write_config(const Daemon *daemon, const char *path, const KeyPair *key, GError **error)
{
    g_autoptr(json_t) config =
        config_describe(daemon->url, key, &daemon->identity.key.public_key, daemon->tls ? daemon->tls->pin : NULL);
    g_autofree char *text = json_pretty(config);
    return fs_write_secret(path, text, error);
}

/* A local worker's toolchains may have changed while the daemon was down. */
static bool provide_worker(const Daemon *daemon, GError **error)
{
    KeyPair key;
    if (daemon->options->no_local_worker && !g_file_test(daemon->places->worker, G_FILE_TEST_EXISTS))
        return true;
    return identity_worker_key(daemon->storage.db, daemon->places, &key, error) &&
           write_config(daemon, daemon->places->worker, &key, error) &&
           workers_distrust(daemon->storage.db, key.public_key.hex, error);
}

/* The files and folders that no job on the daemon's workers may read. */
static GPtrArray *list_secrets(const Daemon *daemon)
{
    GPtrArray *secrets = secrets_of_user();
    secrets_add_folder(secrets, daemon->places->state);
    secrets_add(secrets, daemon->options->config);
    secrets_add(secrets, daemon->options->tls_key);
    access_list_credentials(daemon->services.access, secrets);
    if (daemon->places->database)
        postgres_add_secrets(daemon->places->database, secrets);
    return secrets;
}

static bool start_worker(Daemon *daemon, Words secrets, GError **error)
{
    const Options *options = daemon->options;
    g_autofree char *state = path_join(daemon->places->state, "worker");
    g_autoptr(GPtrArray) arguments = text_list_new();
    text_list_extend(arguments, WORDS("--config", daemon->places->worker, "--state", state, "--name", "local"));
    strv_each (secret, secrets)
        text_list_extend(arguments, WORDS("--hide", secret));
    /* The farm's own store is on the same disk, so the worker's copy of it can be small. */
    g_autofree char *cache_size = g_strdup_printf("%" G_GINT64_FORMAT, options->max_bytes / 20);
    text_list_extend(arguments, WORDS("--cache-size", cache_size));
    if (options->slots)
        text_list_extend(arguments, WORDS("--slots", options->slots));
    if (options->environments_size)
        text_list_extend(arguments, WORDS("--environments-size", options->environments_size));
    strv_each (toolchain, options->toolchains)
        text_list_extend(arguments, WORDS("--toolchain", toolchain));
    daemon->worker = local_worker_start(text_list_words(arguments), daemon->stop, error);
    return daemon->worker;
}

static bool start(Daemon *daemon, GError **error)
{
    const Options *options = daemon->options;
    const Places *places = daemon->places;
    Services *services = &daemon->services;
    KeyPair owner;
    if (!open_storage(daemon, error) || !open_services(daemon, error) || !open_listener(daemon, error) ||
        !identity_owner_key(services->db, places, &owner, error) || !claim_blobs(places, &daemon->storage, error) ||
        !provide_worker(daemon, error) || !workers_forgive(services->db, error))
        return false;

    services->is_changing = !options->no_local_worker;
    daemon->server = server_start(services, routes, g_steal_fd(&daemon->listener.socket), daemon->tls,
                                  options->requests_per_second, error);
    if (!daemon->server)
        return false;
    janitor_start(services->janitor);
    g_autoptr(GPtrArray) secrets = list_secrets(daemon);
    if (!options->no_local_worker && !start_worker(daemon, text_list_words(secrets), error))
        return false;
    services->is_changing = false;
    daemon->slurm = slurm_start(services->db, &daemon->identity, (Words)options->slurm, places->state,
                                text_list_words(secrets), error);
    return daemon->slurm && write_config(daemon, places->owner, &owner, error);
}

bool daemon_run(const Options *options, const Latch *stop, GError **error)
{
    g_auto(Daemon) daemon = {options, &options->places, stop, .lock = -1, .listener.socket = -1};
    if (!start(&daemon, error))
        return false;
    printf("listening on %s\n", daemon.url);
    fflush(stdout);
    while (!latch_wait(stop, 1000)) {
        server_tend(daemon.server);
        if (daemon.worker)
            local_worker_tend(daemon.worker);
    }
    return true;
}
