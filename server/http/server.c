#include "server/http/server.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/program.h"
#include "server/auth/rates.h"
#include "server/http/admission.h"
#include "server/http/anonymous_connections.h"
#include "server/http/bodies.h"
#include "server/http/intake.h"
#include "server/http/journal.h"

#define MAX_HANDLERS 128
#define IDLE_SECONDS 120U

struct Server {
    const Services *services;
    const Route *routes;
    const char *scheme;
    struct MHD_Daemon *daemon;
    Intake *intake;
    atomic_uint connections;
    GThreadPool *pool;
    Waiters *waiters;
    Journal journal;
    GAsyncQueue *buffers;
    AnonymousConnections *anonymous;
    Rates *rates;
    GMutex lock;
    GCond changed;
    unsigned suspended;
    bool stopping;
};

typedef enum {
    PHASE_NEW,
    PHASE_ADMITTING, /* a large body waits until its sender is known */
    PHASE_RECEIVING,
    PHASE_HANDLING,
} Phase;

typedef struct {
    Request request;
    Phase phase;
    bool authorized;
    bool checked;
    bool noted;
    int64_t received;
} Exchange;

static void *on_target(void *context, const char *target, struct MHD_Connection *connection)
{
    Server *server = context;
    Exchange *exchange = g_new0(Exchange, 1);
    exchange->request = (Request){
        .services = server->services,
        .db = server->services->db,
        .storage = server->services->storage,
        .message = {NULL, server->scheme, g_strdup(target),
                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)},
        .connection = connection,
        .waiters = server->waiters,
        .waiter = {exchange,
                   .socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd},
        .arrived_at = g_get_monotonic_time(),
        .body = g_string_new(NULL),
    };
    journal_name(&server->journal, &exchange->request);
    return exchange;
}

static void on_completed(void *context, struct MHD_Connection *connection G_GNUC_UNUSED, void **state,
                         enum MHD_RequestTerminationCode code G_GNUC_UNUSED)
{
    Exchange *exchange = g_steal_pointer(state);
    if (!exchange)
        return;
    Request *request = &exchange->request;
    g_clear_pointer(&request->response, MHD_destroy_response);
    bodies_release(((Server *)context)->buffers, request);
    g_hash_table_unref(request->message.headers);
    g_free((char *)request->message.target);
    g_free(request->subject);
    shape_unref(request->key);
    g_clear_error(&request->problem);
    g_free(exchange);
}

static bool check_open(Server *server, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    return !server->stopping || fail(error, FARM_ERROR_UNREACHABLE, "the farm is shutting down");
}

/* One key may serve any number of workers, and the queue bounds what they ask. */
static bool check_rate(const Server *server, const Request *request, GError **error)
{
    return !request->key || request->role == ROLE_WORKER ||
           rates_admit(server->rates, request->key, g_get_monotonic_time(), error);
}

/* False if the request is parked, and then no longer this thread's. */
static bool run_handler(Server *server, Exchange *exchange)
{
    Request *request = &exchange->request;
    g_autoptr(GError) error = NULL;
    bool fine = exchange->checked || (check_rate(server, request, &error) && admission_check_body(request, &error));
    exchange->checked = true;
    while (fine && !request->response) {
        /* Work leased to a peer that has left would lie idle until the lease lapsed. */
        if (request->waiter.topic && waiter_peer_left(&request->waiter))
            fine = fail(&error, FARM_ERROR_CANCELLED, "the caller hung up");
        else
            fine = admission_confirm(request, &error) && request->route->handle(request, &error) &&
                   (request->response || check_open(server, &error));
        if (fine && !request->response && waiters_park(server->waiters, &request->waiter))
            return false;
    }
    if (!fine && !error)
        fail(&error, FARM_ERROR_SYSTEM, "the reply could not be written as JSON");
    /* The toolchain may be back in a moment, so the caller should wait for it. */
    if (error_is(error, FARM_ERROR_NO_TOOLCHAIN) && request->services->is_changing) {
        g_clear_error(&error);
        fail(&error, FARM_ERROR_UNREACHABLE, "the farm is restarting");
    }
    if (!fine)
        reply_problem(request, error);
    return true;
}

/* Before the reply leaves, so that whoever has it also finds it counted. */
static void note_reply(const Server *server, Exchange *exchange)
{
    Request *request = &exchange->request;
    if (!request->response || exchange->noted)
        return;
    exchange->noted = true;
    if (exchange->authorized && request->route->note)
        request->route->note(request);
    journal_note(&server->journal, request);
}

static bool welcome(const Server *server, const Request *request)
{
    if (request->key)
        anonymous_connections_welcome(
            server->anonymous,
            MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context,
            request->role == ROLE_GUEST);
    return true;
}

static void work(void *data, void *context)
{
    Server *server = context;
    Exchange *exchange = data;
    Request *request = &exchange->request;
    program_set_request(request->id);
    exchange->authorized = exchange->authorized || (admission_authorize(request) && welcome(server, request));
    bool parked = exchange->authorized && exchange->phase == PHASE_HANDLING && !run_handler(server, exchange);
    program_set_request(NULL);
    if (!parked)
        note_reply(server, exchange);
    memory_budget_give_back(server->services->storage->budget);
    if (parked)
        return;
    waiters_leave(server->waiters, &request->waiter);
    MHD_resume_connection(request->connection);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    server->suspended--;
    g_cond_signal(&server->changed);
}

static void wake(void *exchange, void *context)
{
    g_thread_pool_push(((Server *)context)->pool, exchange, NULL);
}

static enum MHD_Result hand_over(Server *server, Exchange *exchange, Phase phase)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    if (server->stopping)
        return MHD_NO;
    server->suspended++;
    exchange->phase = phase;
    MHD_suspend_connection(exchange->request.connection);
    wake(exchange, server);
    return MHD_YES;
}

static enum MHD_Result send_reply(const Server *server, Exchange *exchange)
{
    const Request *request = &exchange->request;
    note_reply(server, exchange);
    return MHD_queue_response(request->connection, request->status, request->response);
}

/* Replying before the body closes the connection, and a sender that did not ask first may then miss the reply. */
static enum MHD_Result go_on_to_body(const Server *server, Exchange *exchange)
{
    Request *request = &exchange->request;
    exchange->phase = PHASE_RECEIVING;
    bool worth_draining = request->declared_size >= 0 && request->declared_size <= MAX_BATCH_SIZE &&
                          !g_hash_table_contains(request->message.headers, "expect");
    return request->response && !worth_draining ? send_reply(server, exchange) : MHD_YES;
}

static enum MHD_Result begin(Server *server, Exchange *exchange, const char *method)
{
    Request *request = &exchange->request;
    g_autoptr(GError) error = NULL;
    request->message.method = method;
    if (!admission_route(request, server->routes, &error))
        reply_problem(request, error);
    else if (admission_recognize(request))
        exchange->authorized = welcome(server, request);
    else if (request->declared_size < 0 || request->declared_size > SMALL_BODY)
        return hand_over(server, exchange, PHASE_ADMITTING);
    return go_on_to_body(server, exchange);
}

static enum MHD_Result receive(const Server *server, Exchange *exchange, const char *data, size_t size)
{
    Request *request = &exchange->request;
    g_autoptr(GError) error = NULL;
    exchange->received += (int64_t)size;
    int64_t limit = request->route ? request->route->max_body : 0;
    if (exchange->received > limit + MAX_BATCH_SIZE)
        return MHD_NO;
    if (request->response)
        return MHD_YES;
    if (exchange->received > limit)
        fail(&error, FARM_ERROR_TOO_LARGE, "the body is larger than this route's limit of %" G_GINT64_FORMAT " bytes",
             limit);
    if (error || !bodies_add(server->buffers, request, data, size, &error)) {
        g_clear_pointer(&request->spool, temp_file_free);
        reply_problem(request, error);
    }
    return MHD_YES;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection G_GNUC_UNUSED,
                                  const char *url G_GNUC_UNUSED, const char *method, const char *version G_GNUC_UNUSED,
                                  const char *data, size_t *size, void **state)
{
    Exchange *exchange = *state;
    if (exchange->phase == PHASE_NEW)
        return begin(context, exchange, method);
    if (exchange->phase == PHASE_ADMITTING)
        return go_on_to_body(context, exchange);
    if (*size > 0) {
        enum MHD_Result result = receive(context, exchange, data, *size);
        *size = 0;
        return result;
    }
    Request *request = &exchange->request;
    bool replied =
        request->response || (exchange->authorized && request->route->hurry && request->route->hurry(request));
    return replied ? send_reply(context, exchange) : hand_over(context, exchange, PHASE_HANDLING);
}

static void on_change(const char *topic, void *context)
{
    const Server *server = context;
    if (!topic || g_str_equal(topic, TOPIC_WITHDRAWN))
        lookup_cache_forget(server->services->lookups, NULL);
    else if (g_str_equal(topic, TOPIC_OFFERS))
        lookup_cache_forget(server->services->lookups, TOPIC_OFFERS);
    waiters_notify(server->waiters, topic);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode code)
{
    Server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *peer = anonymous_connections_enter(
            server->anonymous, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
        return;
    }
    anonymous_connections_leave(server->anonymous, *peer);
    server->connections--;
}

Server *server_start(const Services *services, const Route *routes, int socket, const Tls *tls, int requests_per_second,
                     GError **error)
{
    g_autoptr(Server) server = g_new(Server, 1);
    *server = (Server){services, routes, tls ? "https" : "http"};
    g_mutex_init(&server->lock);
    g_cond_init(&server->changed);
    g_thread_pool_set_max_unused_threads(16);
    server->pool = g_thread_pool_new(work, server, MAX_HANDLERS, false, NULL);
    server->waiters = waiters_new(wake, server);
    journal_init(&server->journal);
    server->buffers = bodies_new_buffers();
    server->anonymous = anonymous_connections_new();
    server->rates = rates_new(requests_per_second);
    db_listen(services->db, on_change, server);

    struct MHD_OptionItem secure[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, tls ? tls->certificate : NULL},
                                      {MHD_OPTION_HTTPS_MEM_KEY, 0, tls ? tls->key : NULL},
                                      {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
                                      {MHD_OPTION_END, 0, NULL}};
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | (tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, server, MHD_OPTION_THREAD_POOL_SIZE, CLAMP(g_get_num_processors(), 2U, 8U),
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)(128 * KIB), MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_ARRAY, tls ? secure : &secure[3], MHD_OPTION_END);
    auto_fd int listening = socket;
    if (!server->daemon)
        return fail_null(error, FARM_ERROR_SYSTEM, "cannot start the HTTP server%s",
                         tls ? "; check that the TLS key belongs to the certificate" : "");
    server->intake = intake_start(g_steal_fd(&listening), server->daemon, &server->connections,
                                  anonymous_connections_capacity(server->anonymous));
    return g_steal_pointer(&server);
}

void server_tend(Server *server)
{
    anonymous_connections_sweep(server->anonymous, g_get_monotonic_time());
}

void server_stop(Server *server)
{
    g_mutex_lock(&server->lock);
    server->stopping = true;
    g_mutex_unlock(&server->lock);
    waiters_notify(server->waiters, NULL);

    /* libmicrohttpd aborts if it is stopped with a connection suspended. */
    g_mutex_lock(&server->lock);
    while (server->suspended > 0)
        g_cond_wait(&server->changed, &server->lock);
    g_mutex_unlock(&server->lock);

    g_thread_pool_free(server->pool, false, true);
    g_clear_pointer(&server->intake, intake_stop);
    g_clear_pointer(&server->daemon, MHD_stop_daemon);
    db_listen(server->services->db, NULL, NULL);
    waiters_free(server->waiters);
    g_async_queue_unref(server->buffers);
    anonymous_connections_free(server->anonymous);
    rates_free(server->rates);
    g_cond_clear(&server->changed);
    g_mutex_clear(&server->lock);
    g_free(server);
}
