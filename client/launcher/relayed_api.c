/* api.h for the launcher, which leaves HTTP to the user's agent or, where there is no config, to the job's worker. */
#include "client/launcher/agent.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/api.h"
#include "common/net/wire.h"
#include "common/project/layout.h"

#define MAX_ATTEMPTS 6

struct Api {
    const Config *config;
    int patience;
    int socket;
};

Api *api_new(const Config *config, const Latch *cancel G_GNUC_UNUSED)
{
    return g_memdup2(&(Api){config, 0, -1}, sizeof(Api));
}

Api *api_clone(const Api *api)
{
    return g_memdup2(&(Api){api->config, api->patience, -1}, sizeof(Api));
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
    api->socket = api->config ? agent_connect(api->config, error) : wire_connect(plan, path_name(LAYOUT_JOB_SOCKET));
    return api->socket >= 0 || (!api->config && fail_errno(error, "cannot reach the job's worker"));
}

static bool send_call(const Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(json_t) head = json_pack("{ss ss ss* sb ss* si si sb}", "method", call->method, "target", call->target,
                                       "type", call->media_type, "body", call->body != NULL, "digest",
                                       call->file_digest ? call->file_digest->hex : NULL, "wait", call->wait_seconds,
                                       "patience", api->patience, "impatient", call->impatient && !api->patience);
    return wire_send_json(api->socket, head, call->file_digest ? call->file : -1, error) &&
           (!call->body ||
            wire_send(api->socket, g_bytes_get_data(call->body, NULL), g_bytes_get_size(call->body), -1, error));
}

/* Gives the frame that ends the answer. Sets `*sunk` once the call's sink has had a part of it. */
static json_t *read_answer(const Api *api, const ApiCall *call, GString *reply, bool *sunk, GError **error)
{
    for (;;) {
        g_autoptr(GBytes) frame = wire_receive(api->socket, NULL, error);
        size_t size = 0;
        const char *data = frame ? g_bytes_get_data(frame, &size) : NULL;
        if (size == 0)
            return frame ? wire_receive_json(api->socket, NULL, error) : NULL;
        *sunk = call->sink;
        if (!call->sink)
            g_string_append_len(reply, data, (gssize)size);
        else if (!call->sink(data, size, call->context, error))
            return NULL;
    }
}

/* An agent may be killed, or exit just as this launcher connects. The next attempt starts another. */
GBytes *api_call(Api *api, const ApiCall *call, GError **error)
{
    for (unsigned attempt = 1;; attempt++) {
        g_autoptr(GString) reply = g_string_new(NULL);
        g_autoptr(GError) cause = NULL;
        bool sunk = false;
        g_autoptr(json_t) tail = connect_relay(api, &cause) && send_call(api, call, &cause)
                                     ? read_answer(api, call, reply, &sunk, &cause)
                                     : NULL;
        if (tail && !json_text(tail, "message"))
            return g_string_free_to_bytes(g_steal_pointer(&reply));
        if (tail)
            fail(&cause, (FarmError)json_int(tail, "code"), "%s", json_text(tail, "message"));
        else
            fd_close(&api->socket);
        if (tail || sunk || attempt == MAX_ATTEMPTS || !error_is(cause, FARM_ERROR_UNREACHABLE))
            return fail_with_null(error, &cause);
        g_usleep((attempt - 1) * 20 * G_TIME_SPAN_MILLISECOND);
    }
}
