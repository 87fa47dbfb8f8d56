#include "workers/session.h"

#include "common/bounds.h"

#include <poll.h>

#define BUSY_BEAT_MILLISECONDS 1000
#define IDLE_BEAT_MILLISECONDS 4000
/* Lets a chatty build's lines share a request. */
#define BEAT_GAP_MILLISECONDS 25
#define LOG_PER_BEAT (4 * MIB)
#define LOG_PER_LEASE (512 * KIB)
#define LEASE_WAIT_SECONDS 50

struct Session {
    SessionSettings settings;
    Api *api;
    json_t *registered; /* the toolchains that the farm knows of; NULL when it needs to be told */
    GThread *thread;
    GMutex lock;
    GCond progress;
    GHashTable *leases; /* by id */
};

static json_t *call(const Session *session, Api *api, const char *method, const char *route, const json_t *body,
                    int wait, GError **error)
{
    g_autofree char *target = g_strconcat("/v1/workers/", session->settings.id, route, NULL);
    return api_json_waiting(api, method, target, body, wait, error);
}

static bool keep_registered(Session *session, bool restarted, GError **error)
{
    g_autoptr(json_t) toolchains = toolbox_describe(session->settings.toolbox);
    if (json_equal(toolchains, session->registered))
        return true;
    g_autoptr(json_t) body = json_pack("{ss si sO sb}", "name", session->settings.name, "slots",
                                       session->settings.slots, "toolchains", toolchains, "restarted", restarted);
    g_autoptr(json_t) reply = call(session, session->api, "PUT", "", body, 0, error);
    json_decref(session->registered);
    session->registered = reply ? g_steal_pointer(&toolchains) : NULL;
    return reply;
}

static json_t *gather_reports(Session *session)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
    json_t *reports = json_array();
    size_t room = LOG_PER_BEAT;
    GHashTableIter iterator;
    void *id, *value;
    for (g_hash_table_iter_init(&iterator, session->leases); g_hash_table_iter_next(&iterator, &id, &value);) {
        const Lease *lease = value;
        size_t size = MIN(MIN(lease->unsent->len, LOG_PER_LEASE), room);
        g_autofree char *log = g_base64_encode((const uint8_t *)lease->unsent->str, size);
        json_array_append_new(reports, json_pack("{ss sI sI ss}", "lease", id, "offset", (json_int_t)lease->sent,
                                                 "size", (json_int_t)size, "log", log));
        room -= size;
    }
    return reports;
}

static void note_reply(Session *session, const json_t *reports, const json_t *lost)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
    json_each (report, reports) {
        Lease *lease = g_hash_table_lookup(session->leases, json_text(report, "lease"));
        if (!lease)
            continue;
        lease->sent += json_int(report, "size");
        g_string_erase(lease->unsent, 0, json_int(report, "size"));
        if (json_has_word(lost, json_text(report, "lease")))
            latch_set(lease->lost);
        else if (lease->unsent->len > 0)
            latch_set(session->settings.news);
    }
    g_cond_broadcast(&session->progress);
}

static bool beat(Session *session, GError **error)
{
    g_autoptr(json_t) body = json_pack("{so}", "leases", gather_reports(session));
    g_autoptr(json_t) reply = call(session, session->api, "POST", "/heartbeat", body, 0, error);
    if (reply)
        note_reply(session, json_object_get(body, "leases"), json_object_get(reply, "lost"));
    return reply;
}

static void lose_all(Session *session)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
    GHashTableIter iterator;
    void *lease;
    for (g_hash_table_iter_init(&iterator, session->leases); g_hash_table_iter_next(&iterator, NULL, &lease);)
        latch_set(((Lease *)lease)->lost);
    g_cond_broadcast(&session->progress);
}

/* Says whether the worker goes on. */
static bool await_next_beat(Session *session, bool connected)
{
    const SessionSettings *settings = &session->settings;
    struct pollfd events[] = {{latch_fd(settings->stop), POLLIN, 0},
                              {connected ? latch_fd(settings->news) : -1, POLLIN, 0}};
    bool busy = !connected;
    for (int waited = 0; !busy || waited == 0; waited += BUSY_BEAT_MILLISECONDS) {
        if (waited >= IDLE_BEAT_MILLISECONDS || poll(events, G_N_ELEMENTS(events), BUSY_BEAT_MILLISECONDS) > 0)
            break;
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
        busy |= g_hash_table_size(session->leases) > 0;
    }
    latch_clear(settings->news);
    return !latch_is_set(settings->stop);
}

static void *keep_alive(void *data)
{
    Session *session = data;
    for (bool connected = true; await_next_beat(session, connected);) {
        g_autoptr(GError) error = NULL;
        bool answered = keep_registered(session, false, &error) && beat(session, &error);
        if (!answered)
            g_clear_pointer(&session->registered, json_decref);
        if (answered && !connected)
            g_message("the farm answers again");
        else if (!answered && connected && !error_is(error, FARM_ERROR_CANCELLED))
            g_warning("%s", error->message);
        connected = answered;
        latch_wait(session->settings.stop, BEAT_GAP_MILLISECONDS);
    }
    lose_all(session);
    return NULL;
}

static bool register_first(Session *session, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (keep_registered(session, true, &cause))
        return true;
    if (!error_is(cause, FARM_ERROR_UNREACHABLE))
        return fail_with(error, &cause);
    g_warning("%s; waiting for it", cause->message);
    api_set_patience(session->api, INT32_MAX);
    bool registered = keep_registered(session, true, error);
    api_set_patience(session->api, 0);
    return registered;
}

Session *session_open(const SessionSettings *settings, GError **error)
{
    g_autoptr(Session) session = g_new(Session, 1);
    *session = (Session){*settings, api_new(settings->config, settings->stop),
                         .leases = g_hash_table_new(g_str_hash, g_str_equal)};
    g_mutex_init(&session->lock);
    g_cond_init(&session->progress);
    if (!register_first(session, error))
        return NULL;
    session->thread = g_thread_new("session", keep_alive, session);
    return g_steal_pointer(&session);
}

void session_close(Session *session)
{
    if (session->thread) {
        g_thread_join(session->thread);
        api_set_cancel(session->api, NULL);
        json_decref(call(session, session->api, "DELETE", "", NULL, 0, NULL));
    }
    api_free(session->api);
    json_decref(session->registered);
    g_hash_table_unref(session->leases);
    g_cond_clear(&session->progress);
    g_mutex_clear(&session->lock);
    g_free(session);
}

Lease *session_take_lease(Session *session, Api *api, const char *kind, GError **error)
{
    g_autofree char *route = g_strdup_printf("/lease?kind=%s&wait=%d", kind, LEASE_WAIT_SECONDS);
    g_autoptr(json_t) grant = call(session, api, "POST", route, NULL, LEASE_WAIT_SECONDS, error);
    if (!json_text(grant, "lease"))
        return NULL;
    Lease *lease = g_new(Lease, 1);
    *lease = (Lease){g_steal_pointer(&grant), latch_new(), session, g_string_new(NULL), 0};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
    g_hash_table_insert(session->leases, (char *)json_text(lease->grant, "lease"), lease);
    if (latch_is_set(session->settings.stop))
        latch_set(lease->lost);
    return lease;
}

void lease_free(Lease *lease)
{
    g_mutex_lock(&lease->session->lock);
    g_hash_table_remove(lease->session->leases, json_text(lease->grant, "lease"));
    g_mutex_unlock(&lease->session->lock);
    json_decref(lease->grant);
    latch_free(lease->lost);
    g_string_free(lease->unsent, true);
    g_free(lease);
}

void lease_log(Lease *lease, const char *data, size_t size)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lease->session->lock);
    g_string_append_len(lease->unsent, data, (gssize)size);
    latch_set(lease->session->settings.news);
}

bool lease_finish(Lease *lease, Api *api, const char *state, const char *message, const json_t *result, GError **error)
{
    Session *session = lease->session;
    g_mutex_lock(&session->lock);
    while (lease->unsent->len > 0 && !latch_is_set(lease->lost))
        g_cond_wait(&session->progress, &session->lock);
    g_mutex_unlock(&session->lock);

    g_autofree char *line = message ? text_printable(message) : NULL;
    g_autoptr(json_t) body = json_pack("{ss ss ss* sO*}", "lease", json_text(lease->grant, "lease"), "state", state,
                                       "message", line, "result", result);
    g_autoptr(json_t) reply = call(session, api, "POST", "/result", body, 0, error);
    return reply;
}
