#include "common/net/relay.h"

#include "common/base/fs.h"
#include "common/net/acceptor.h"
#include "common/net/wire.h"

#define MAX_LAUNCHERS 4096
#define MAX_WAIT_SECONDS 3600

struct Relay {
    const Config *config;
    RelayHandler handler;
    void *context;
    Acceptor *acceptor;
    GMutex lock;
    GQueue spare; /* Apis that nobody is using, with their connections open */
};

static bool pass_on(const void *data, size_t size, void *socket, GError **error)
{
    return size == 0 || wire_send(GPOINTER_TO_INT(socket), data, size, -1, error);
}

static bool forward(Relay *relay, const ApiCall *call, int patience, const Latch *stop, GError **error)
{
    g_mutex_lock(&relay->lock);
    Api *api = g_queue_pop_head(&relay->spare);
    g_mutex_unlock(&relay->lock);
    api = api ? api : api_new(relay->config, stop);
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

static bool serve_call(Relay *relay, int socket, const Latch *stop)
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
        forward(relay, &call, (int)CLAMP(json_int(head, "patience"), 0, MAX_WAIT_SECONDS), stop, &error)
            ? json_object()
            : json_pack("{si so}", "code", error_code(error), "message", json_from_bytes(error->message));
    /* A launcher whose call was ended by the stop must see a broken connection, and so try another. */
    return !latch_is_set(stop) && wire_send(socket, "", 0, -1, NULL) && wire_send_json(socket, tail, -1, NULL);
}

static void serve(int socket, const Latch *stop, void *relay)
{
    while (serve_call(relay, socket, stop))
        continue;
}

Relay *relay_start(int socket, const Config *config, RelayHandler handler, void *context)
{
    Relay *relay = g_new(Relay, 1);
    *relay = (Relay){config, handler, context};
    g_mutex_init(&relay->lock);
    relay->acceptor = acceptor_start(socket, MAX_LAUNCHERS, serve, relay);
    return relay;
}

int64_t relay_idle_time(Relay *relay)
{
    return acceptor_idle_time(relay->acceptor);
}

void relay_stop(Relay *relay)
{
    acceptor_stop(relay->acceptor);
    for (Api *api; (api = g_queue_pop_head(&relay->spare));)
        api_free(api);
    g_mutex_clear(&relay->lock);
    g_free(relay);
}
