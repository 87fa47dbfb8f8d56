#include "common/net/relay.h"

#include "common/base/fs.h"
#include "common/net/wire.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_LAUNCHERS 256
#define MAX_WAIT_SECONDS 3600

struct Relay {
    int socket;
    const Config *config;
    RelayHandler handler;
    void *context;
    Latch *stop;
    GThread *acceptor;
    GThreadPool *pool;
    GMutex lock;
    GQueue spare;     /* Apis that nobody is using, with their connections open */
    GHashTable *open; /* the sockets of connected launchers */
    int64_t idle_since;
};

static bool pass_on(const void *data, size_t size, void *socket, GError **error)
{
    return size == 0 || wire_send(GPOINTER_TO_INT(socket), data, size, -1, error);
}

static bool forward(Relay *relay, const ApiCall *call, int patience, GError **error)
{
    g_mutex_lock(&relay->lock);
    Api *api = g_queue_pop_head(&relay->spare);
    g_mutex_unlock(&relay->lock);
    api = api ? api : api_new(relay->config, relay->stop);
    api_set_patience(api, patience);
    g_autoptr(GBytes) reply = relay->handler ? NULL : api_call(api, call, error);
    bool served = reply || (relay->handler && relay->handler(api, call, relay->context, error));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&relay->lock);
    g_queue_push_head(&relay->spare, api);
    return served;
}

/* These become part of an HTTP request's head. */
static bool is_token(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!g_ascii_isgraph(*c) || *c == '#')
            return false;
    return true;
}

static bool serve_call(Relay *relay, int socket)
{
    auto_fd int file = -1;
    g_autoptr(json_t) head = wire_receive_json(socket, &file, NULL);
    g_autoptr(GBytes) body = json_flag(head, "body") ? wire_receive(socket, NULL, NULL) : NULL;
    ApiCall call = {json_text_or(head, "method", " "),
                    json_text_or(head, "target", " "),
                    json_text(head, "type"),
                    body,
                    .sink = pass_on,
                    .context = GINT_TO_POINTER(socket),
                    .wait_seconds = (int)CLAMP(json_int(head, "wait"), 0, MAX_WAIT_SECONDS),
                    .impatient = json_flag(head, "impatient")};
    Digest digest;
    struct stat status;
    if (file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
        digest_parse(json_text(head, "digest"), &digest)) {
        call.file = file;
        call.file_size = status.st_size;
        call.file_digest = &digest;
    }
    if (!is_token(call.method) || !is_token(call.target) || *call.target != '/' ||
        !is_token(json_text_or(head, "type", "")))
        return false;

    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) tail =
        forward(relay, &call, (int)CLAMP(json_int(head, "patience"), 0, MAX_WAIT_SECONDS), &error)
            ? json_object()
            : json_pack("{si so}", "code", error_code(error), "message", json_from_bytes(error->message));
    /* A launcher whose call was ended by the stop must see a broken connection, and so try another. */
    return !latch_is_set(relay->stop) && wire_send(socket, "", 0, -1, NULL) && wire_send_json(socket, tail, -1, NULL);
}

static void serve(void *data, void *context)
{
    Relay *relay = context;
    auto_fd int socket = GPOINTER_TO_INT(data);
    while (serve_call(relay, socket))
        continue;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&relay->lock);
    g_hash_table_remove(relay->open, data);
    relay->idle_since = g_get_monotonic_time();
}

static void *accept_launchers(void *data)
{
    Relay *relay = data;
    struct pollfd events[] = {{relay->socket, POLLIN, 0}, {latch_fd(relay->stop), POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(events, 2, -1)) > 0 && !events[1].revents) {
        g_mutex_lock(&relay->lock);
        int socket =
            g_hash_table_size(relay->open) < MAX_LAUNCHERS ? accept4(relay->socket, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (socket >= 0)
            g_hash_table_add(relay->open, GINT_TO_POINTER(socket));
        g_mutex_unlock(&relay->lock);
        if (socket >= 0)
            g_thread_pool_push(relay->pool, GINT_TO_POINTER(socket), NULL);
        else
            latch_wait(relay->stop, 10);
    }
    return NULL;
}

Relay *relay_start(int socket, const Config *config, RelayHandler handler, void *context)
{
    Relay *relay = g_new(Relay, 1);
    *relay = (Relay){socket,
                     config,
                     handler,
                     context,
                     latch_new(),
                     .open = g_hash_table_new(NULL, NULL),
                     .idle_since = g_get_monotonic_time()};
    g_mutex_init(&relay->lock);
    relay->pool = g_thread_pool_new(serve, relay, MAX_LAUNCHERS, false, NULL);
    relay->acceptor = g_thread_new("relay", accept_launchers, relay);
    return relay;
}

int64_t relay_idle_time(Relay *relay)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&relay->lock);
    return g_hash_table_size(relay->open) > 0 ? 0 : g_get_monotonic_time() - relay->idle_since;
}

static void hang_up(void *socket, void *value G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    shutdown(GPOINTER_TO_INT(socket), SHUT_RDWR);
}

void relay_stop(Relay *relay)
{
    latch_set(relay->stop);
    g_thread_join(relay->acceptor);
    g_mutex_lock(&relay->lock);
    g_hash_table_foreach(relay->open, hang_up, NULL);
    g_mutex_unlock(&relay->lock);
    g_thread_pool_free(relay->pool, false, true);
    for (Api *api; (api = g_queue_pop_head(&relay->spare));)
        api_free(api);
    g_hash_table_unref(relay->open);
    g_mutex_clear(&relay->lock);
    latch_free(relay->stop);
    fd_close(&relay->socket);
    g_free(relay);
}
