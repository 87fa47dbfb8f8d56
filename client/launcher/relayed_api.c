/* api.h for the launcher, which leaves HTTP to the user's agent or, where there is no config, to the job's worker. */
#include "client/launcher/agent.h"
#include "common/api.h"
#include "common/fs.h"
#include "common/layout.h"
#include "common/path.h"
#include "common/unit/wire.h"

struct Api {
    const Config *config;
    int patience;
    int socket;
};

Api *api_new(const Config *config, const Latch *cancel G_GNUC_UNUSED)
{
    return g_memdup2(&(Api){config, 0, -1}, sizeof(Api));
}

void api_free(Api *api)
{
    fd_close(&api->socket);
    g_free(api);
}

void api_set_patience(Api *api, int seconds)
{
    api->patience = seconds;
}

static bool connect_relay(Api *api, GError **error)
{
    if (api->socket >= 0)
        return true;
    auto_fd int plan = api->config ? -1 : fs_open_folder(AT_FDCWD, LAYOUT_PLAN, NULL);
    api->socket = api->config ? agent_connect(api->config, error) : wire_connect(plan, path_name(WIRE_JOB_SOCKET));
    return api->socket >= 0 || (!api->config && fail_errno(error, "cannot reach the job's worker"));
}

/* Gives the first frame of the answer. */
static GBytes *send_call(Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(json_t) head = json_pack("{ss ss ss* sb ss* si si sb}", "method", call->method, "target", call->target,
                                       "type", call->media_type, "body", call->body != NULL, "digest",
                                       call->file_digest ? call->file_digest->hex : NULL, "wait", call->wait_seconds,
                                       "patience", api->patience, "impatient", call->impatient && !api->patience);
    bool sent = connect_relay(api, error) &&
                wire_send_json(api->socket, head, call->file_digest ? call->file : -1, error) &&
                (!call->body ||
                 wire_send(api->socket, g_bytes_get_data(call->body, NULL), g_bytes_get_size(call->body), -1, error));
    GBytes *frame = sent ? wire_receive(api->socket, NULL, error) : NULL;
    if (!frame)
        fd_close(&api->socket);
    return frame;
}

static bool read_answer(Api *api, const ApiCall *call, GBytes *first, GString *reply, GError **error)
{
    for (GBytes *next = first; next; next = wire_receive(api->socket, NULL, error)) {
        g_autoptr(GBytes) frame = next;
        size_t size;
        const char *data = g_bytes_get_data(frame, &size);
        if (size == 0)
            return true;
        if (!call->sink)
            g_string_append_len(reply, data, (gssize)size);
        else if (!call->sink(data, size, call->context, error))
            break;
    }
    return false;
}

GBytes *api_call(Api *api, const ApiCall *call, GError **error)
{
    /* An agent may exit, idle, just as this launcher connects. */
    GBytes *first = send_call(api, call, NULL);
    first = first ? first : send_call(api, call, error);
    g_autoptr(GString) reply = g_string_new(NULL);
    g_autoptr(json_t) tail =
        read_answer(api, call, first, reply, error) ? wire_receive_json(api->socket, NULL, error) : NULL;
    if (!tail)
        fd_close(&api->socket);
    else if (json_text(tail, "message"))
        fail(error, (FarmError)json_int(tail, "code"), "%s", json_text(tail, "message"));
    else
        return g_string_free_to_bytes(g_steal_pointer(&reply));
    return NULL;
}
