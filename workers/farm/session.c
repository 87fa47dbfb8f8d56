#include "workers/farm/session.h"

#include "common/base/fs.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#define BUSY_BEAT_MILLISECONDS 1000
#define IDLE_BEAT_MILLISECONDS 4000
/* Lets a chatty build's lines share a request. */
#define BEAT_GAP_MILLISECONDS 25
#define ABANDON_TIME (15 * G_TIME_SPAN_MINUTE)
/* One request may be refused because it lay too long on its way. */
#define MAX_REFUSALS 3

struct Session {
    SessionSettings settings;
    char *route;
    Leases leases;

    /* For the session's thread. */
    GThread *thread;
    Api *api;
    json_t *registered; /* what the farm has been told; NULL when it needs to be told again */
    bool draining;
    GError *fault; /* that ended it */
};

/* It gives up on a dead connection soon enough to try another before a lease lapses. */
static json_t *call(const Session *session, const char *method, const char *route, const json_t *body, GError **error)
{
    g_autofree char *target = g_strconcat(session->route, route, NULL);
    char *text = body ? json_canonical(body) : NULL;
    g_autoptr(GBytes) bytes = text ? g_bytes_new_take(text, strlen(text)) : NULL;
    ApiCall request = {method, target, body ? "application/json" : NULL, bytes, .wait_seconds = 3, .impatient = true};
    g_autoptr(GBytes) reply = api_call(session->api, &request, error);
    return reply ? json_parse_bytes(reply, "the farm's reply", error) : NULL;
}

static bool keep_registered(Session *session, bool restarted, GError **error)
{
    const SessionSettings *settings = &session->settings;
    g_autoptr(json_t) body = json_pack("{ss si sI so sb}", "name", settings->name, "slots", settings->slots, "memory",
                                       (json_int_t)settings->memory, "toolchains",
                                       settings->describe(settings->context), "draining", session->draining);
    if (json_equal(body, session->registered))
        return true;
    json_object_set_new(body, "restarted", json_boolean(restarted));
    g_autoptr(json_t) reply = call(session, "PUT", "", body, error);
    json_object_del(body, "restarted");
    json_decref(session->registered);
    session->registered = reply ? g_steal_pointer(&body) : NULL;
    return reply;
}

static void show_alive(const Session *session)
{
    auto_fd int fd = open(session->settings.alive, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd >= 0)
        futimens(fd, NULL);
}

static bool beat(Session *session, GError **error)
{
    g_autoptr(json_t) body = json_pack("{so}", "leases", leases_report(&session->leases));
    g_autoptr(json_t) reply = call(session, "POST", "/heartbeat", body, error);
    if (!reply)
        return false;
    leases_note_reply(&session->leases, json_object_get(reply, "lost"));
    show_alive(session);
    return true;
}

static bool has_idled_out(const Session *session)
{
    int seconds = session->settings.idle_exit;
    return seconds > 0 && g_get_monotonic_time() - session->leases.busy_at >= seconds * G_TIME_SPAN_SECOND;
}

/* Starts or ends a drain where that is due, and gives the number of leases. */
static unsigned review_work(Session *session)
{
    const SessionSettings *settings = &session->settings;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->leases.lock);
    unsigned count = session->leases.held->len;
    if (latch_is_set(settings->stop))
        return count;
    if (count == 0 && has_idled_out(session)) {
        g_message("there has been no work for %d s; leaving", settings->idle_exit);
        latch_set(settings->drain);
    }
    if (!latch_is_set(settings->drain))
        return count;
    if (count == 0)
        latch_set(settings->stop);
    else if (!session->draining)
        g_message("draining: finishing the work under way; another signal hands it back at once");
    session->draining = true;
    return count;
}

/* Says whether the worker goes on. */
static bool await_next_beat(Session *session, bool connected)
{
    const SessionSettings *settings = &session->settings;
    struct pollfd events[] = {{latch_fd(settings->stop), POLLIN, 0},
                              {session->draining ? -1 : latch_fd(settings->drain), POLLIN, 0},
                              {connected ? latch_fd(settings->news) : -1, POLLIN, 0}};
    bool due = false;
    for (int waited = 0; !due && waited < IDLE_BEAT_MILLISECONDS; waited += BUSY_BEAT_MILLISECONDS) {
        due = poll(events, G_N_ELEMENTS(events), BUSY_BEAT_MILLISECONDS) != 0 || !connected;
        if (due)
            latch_clear(settings->news);
        due |= review_work(session) > 0;
    }
    return !latch_is_set(settings->stop);
}

static bool is_refusal(const GError *error)
{
    return error_is(error, FARM_ERROR_UNAUTHENTICATED) || error_is(error, FARM_ERROR_FORBIDDEN);
}

static void *keep_alive(void *data)
{
    Session *session = data;
    int refusals = 0;
    int64_t answered_at = g_get_monotonic_time();
    for (bool connected = true; await_next_beat(session, connected);) {
        g_autoptr(GError) error = NULL;
        bool answered = keep_registered(session, false, &error) && beat(session, &error);
        if (!answered)
            g_clear_pointer(&session->registered, json_decref);
        if (answered && !connected)
            g_message("the farm answers again");
        else if (!answered && connected && !error_is(error, FARM_ERROR_CANCELLED) && !is_refusal(error))
            g_warning("%s; trying again", error->message);
        connected = answered;
        answered_at = answered ? g_get_monotonic_time() : answered_at;
        /* Work that can never be reported would keep the worker from draining or idling out. */
        if (g_get_monotonic_time() - answered_at > ABANDON_TIME)
            leases_lose_all(&session->leases);
        refusals = is_refusal(error) ? refusals + 1 : 0;
        if (refusals == MAX_REFUSALS) {
            session->fault = g_steal_pointer(&error);
            latch_set(session->settings.stop);
        }
        latch_wait(session->settings.stop, BEAT_GAP_MILLISECONDS);
    }
    leases_lose_all(&session->leases);
    return NULL;
}

static bool register_first(Session *session, GError **error)
{
    for (bool told = false;; told = true) {
        g_autoptr(GError) cause = NULL;
        if (keep_registered(session, true, &cause))
            return true;
        bool passing = error_is(cause, FARM_ERROR_UNREACHABLE) || error_is(cause, FARM_ERROR_DISK_FULL);
        if (!passing || has_idled_out(session))
            return fail_with(error, &cause);
        if (!told)
            g_warning("%s; waiting for it", cause->message);
        if (latch_wait(session->settings.drain, BUSY_BEAT_MILLISECONDS))
            return fail(error, FARM_ERROR_CANCELLED, "stopped before the farm answered");
    }
}

static void session_free(Session *session)
{
    unlink(session->settings.alive);
    api_free(session->api);
    g_free(session->route);
    json_decref(session->registered);
    g_ptr_array_unref(session->leases.held);
    g_cond_clear(&session->leases.progress);
    g_mutex_clear(&session->leases.lock);
    g_free(session);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

Session *session_open(const SessionSettings *settings, GError **error)
{
    g_autoptr(Session) session = g_new(Session, 1);
    *session = (Session){*settings, g_strconcat("/v1/workers/", settings->id, NULL),
                         .api = api_new(settings->config, settings->stop)};
    session->leases = (Leases){session->route,
                               settings->news,
                               settings->drain,
                               settings->stop,
                               settings->blobs,
                               .held = g_ptr_array_new(),
                               .busy_at = g_get_monotonic_time()};
    g_mutex_init(&session->leases.lock);
    g_cond_init(&session->leases.progress);
    unlink(settings->alive);
    if (!register_first(session, error))
        return NULL;
    show_alive(session);
    session->leases.busy_at = g_get_monotonic_time();
    session->thread = g_thread_new("session", keep_alive, session);
    return g_steal_pointer(&session);
}

Leases *session_leases(Session *session)
{
    return &session->leases;
}

bool session_close(Session *session, GError **error)
{
    g_autoptr(Session) closing = session;
    g_thread_join(closing->thread);
    if (closing->fault) {
        g_prefix_error(&closing->fault, "the farm no longer accepts this worker: ");
        return fail_with(error, &closing->fault);
    }
    api_set_cancel(closing->api, NULL);
    json_decref(call(closing, "DELETE", "", NULL, NULL));
    return true;
}
