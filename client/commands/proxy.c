/* Plain HTTP on loopback, passed on to a farm's /cache/ over kept-open connections.
 *
 * It adds no credentials: each tool sends its own token, so other users of the machine gain nothing from it.
 */
#include "client/commands/commands.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/content/temp_file.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <string.h>

#define IN_MEMORY MIB
#define IDLE_SECONDS 120U
#define MAX_CONNECTIONS 400U

typedef struct {
    const Config *config;
    const Latch *stop;
    int temporary;
    GAsyncQueue *idle; /* of Api. ccache connects once per compile, and a TLS handshake would cost more than its hit */
} Proxy;

typedef struct MHD_Daemon Daemon;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Daemon, MHD_stop_daemon)

/* A body on its way through: in memory while it is small, and then in a file. */
typedef struct {
    int folder;
    GString *memory;
    TempFile *file;
} Body;

typedef struct {
    char *target;
    bool begun;
    Body request;
    Body reply;
    GError *error;
} Passage;

static bool body_add(const void *data, size_t size, void *context, GError **error)
{
    Body *body = context;
    if (!body->file && body->memory->len + size <= IN_MEMORY)
        return g_string_append_len(body->memory, data, (gssize)size);
    if (!body->file) {
        body->file = temp_file_new_unnamed(body->folder, 0600, error);
        if (!body->file || !temp_file_write(body->file, body->memory->str, body->memory->len, error))
            return false;
    }
    if (temp_file_size(body->file) > MAX_BLOB_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE, "the body is larger than the limit of 64 GiB");
    return temp_file_write(body->file, data, size, error);
}

static void body_clear(Body *body)
{
    g_string_free(body->memory, true);
    g_clear_pointer(&body->file, temp_file_free);
}

static void *on_target(void *context, const char *target, struct MHD_Connection *connection G_GNUC_UNUSED)
{
    const Proxy *proxy = context;
    Passage passage = {g_strdup(target), .request = {proxy->temporary, g_string_new(NULL)},
                       .reply = {proxy->temporary, g_string_new(NULL)}};
    return g_memdup2(&passage, sizeof passage);
}

static void on_completed(void *context G_GNUC_UNUSED, struct MHD_Connection *connection G_GNUC_UNUSED, void **state,
                         enum MHD_RequestTerminationCode code G_GNUC_UNUSED)
{
    Passage *passage = g_steal_pointer(state);
    if (!passage)
        return;
    body_clear(&passage->request);
    body_clear(&passage->reply);
    g_clear_error(&passage->error);
    g_free(passage->target);
    g_free(passage);
}

static bool forward(Api *api, struct MHD_Connection *connection, const char *method, Passage *passage)
{
    g_autoptr(GPtrArray) headers = text_list_new();
    strv_each (name, WORDS("Authorization", "Content-Type", "Depth")) {
        const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
        if (value)
            g_ptr_array_add(headers, g_strdelimit(g_strconcat(name, ": ", value, NULL), "\r\n", ' '));
    }
    ApiCall call = {method,
                    passage->target,
                    .sink = body_add,
                    .context = &passage->reply,
                    .headers = text_list_words(headers),
                    .forwarded = true};
    const Body *body = &passage->request;
    g_autoptr(GBytes) small = g_bytes_new_static(body->memory->str, body->memory->len);
    if (body->file) {
        call.file_digest = temp_file_digest(body->file);
        call.file = temp_file_fd(body->file);
        call.file_size = temp_file_size(body->file);
    } else if (body->memory->len > 0 || g_str_equal(method, "PUT")) {
        call.body = small;
    }
    g_autoptr(GBytes) reply = api_call(api, &call, &passage->error);
    return reply;
}

static ssize_t read_nothing(void *context G_GNUC_UNUSED, uint64_t position G_GNUC_UNUSED, char *buffer G_GNUC_UNUSED,
                            size_t room G_GNUC_UNUSED)
{
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

static struct MHD_Response *farm_response(Api *api, const char *method, const Body *body)
{
    const char *length = api_reply_header(api, "Content-Length");
    struct MHD_Response *response;
    if (length && g_str_equal(method, "HEAD"))
        response = MHD_create_response_from_callback(g_ascii_strtoull(length, NULL, 10), 1, read_nothing, NULL, NULL);
    else if (body->file)
        response = MHD_create_response_from_fd64((uint64_t)temp_file_size(body->file), dup(temp_file_fd(body->file)));
    else
        response = MHD_create_response_from_buffer(body->memory->len, body->memory->str, MHD_RESPMEM_MUST_COPY);
    if (api_reply_header(api, "Content-Type"))
        MHD_add_response_header(response, "Content-Type", api_reply_header(api, "Content-Type"));
    if (api_reply_status(api) == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"accelfarm\"");
    return response;
}

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status, struct MHD_Response *response)
{
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* Most tools take any error for a miss and say nothing, so the proxy must. */
static enum MHD_Result send_error(struct MHD_Connection *connection, const GError *error)
{
    g_autofree char *text = text_printable(error->message);
    fprintf(stderr, "accelfarm: %s\n", text);
    return send_response(connection, error_is(error, FARM_ERROR_NOT_FOUND) ? MHD_HTTP_NOT_FOUND : MHD_HTTP_BAD_GATEWAY,
                         MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY));
}

static enum MHD_Result answer(Proxy *proxy, struct MHD_Connection *connection, const char *method, Passage *passage)
{
    if (passage->error)
        return send_error(connection, passage->error);
    Api *api = g_async_queue_try_pop(proxy->idle);
    api = api ? api : api_new(proxy->config, proxy->stop);
    enum MHD_Result result =
        forward(api, connection, method, passage)
            ? send_response(connection, (unsigned)api_reply_status(api), farm_response(api, method, &passage->reply))
            : send_error(connection, passage->error);
    g_async_queue_push_front(proxy->idle, api);
    return result;
}

static enum MHD_Result on_request(void *proxy, struct MHD_Connection *connection, const char *url G_GNUC_UNUSED,
                                  const char *method, const char *version G_GNUC_UNUSED, const char *data, size_t *size,
                                  void **state)
{
    Passage *passage = *state;
    if (passage->begun && *size == 0)
        return answer(proxy, connection, method, passage);
    if (!passage->begun && (!g_str_has_prefix(passage->target, "/cache/") || strstr(passage->target, "/../") ||
                            method[strspn(method, G_CSET_A_2_Z)]))
        fail(&passage->error, FARM_ERROR_NOT_FOUND, "the proxy serves only paths below /cache/, not '%.200s'",
             passage->target);
    if (*size > 0 && !passage->error)
        body_add(data, *size, &passage->request, &passage->error);
    passage->begun = true;
    *size = 0;
    return MHD_YES;
}

static bool parse_address(const char *address, struct sockaddr_in *parsed, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(address, ":", 2);
    guint64 port;
    *parsed = (struct sockaddr_in){.sin_family = AF_INET};
    if (g_strv_length(parts) != 2 || !config_is_loopback(parts[0]) ||
        inet_pton(AF_INET, g_str_equal(parts[0], "localhost") ? "127.0.0.1" : parts[0], &parsed->sin_addr) != 1 ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, 65535, &port, NULL))
        return fail(error, FARM_ERROR_INVALID,
                    "--listen takes 127.0.0.1:PORT, not '%s'; on any other address tokens would travel in the clear",
                    address);
    parsed->sin_port = htons((uint16_t)port);
    return true;
}

static bool serve(const Cli *cli, Proxy *proxy, const char *address, GError **error)
{
    struct sockaddr_in parsed;
    if (!parse_address(address, &parsed, error))
        return false;
    g_autoptr(Daemon) daemon =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION, 0, NULL, NULL, on_request, proxy,
                         MHD_OPTION_SOCK_ADDR, &parsed, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_URI_LOG_CALLBACK, on_target, proxy,
                         MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_END);
    if (!daemon)
        return fail(error, FARM_ERROR_INVALID, "cannot listen on %s: %s; choose another port with --listen", address,
                    g_strerror(errno));
    g_autofree char *url = g_strdup_printf("http://%s:%u", inet_ntoa(parsed.sin_addr),
                                           MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    g_autoptr(json_t) result = json_pack("{ss}", "url", url);
    if (!cli_report_json(cli, result))
        printf("listening on %s\n", url);
    fflush(stdout);
    while (!latch_wait(proxy->stop, 3600 * 1000))
        continue;
    return true;
}

bool command_proxy(Cli *cli, GError **error)
{
    g_autofree char *address = NULL;
    const GOptionEntry entries[] = {
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &address, "Port 0 picks a free one (default: 127.0.0.1:7441)",
         "127.0.0.1:PORT"},
        {0},
    };
    cli->config = cli_parse(cli, entries, 0, 0, error) ? config_find_for_cache(false, error) : NULL;
    auto_fd int temporary = cli->config ? fs_open_folder(AT_FDCWD, g_get_tmp_dir(), error) : -1;
    if (temporary < 0)
        return false;
    g_autoptr(GAsyncQueue) idle = g_async_queue_new_full((GDestroyNotify)api_free);
    Proxy proxy = {cli->config, latch_for_signals(), temporary, idle};
    /* libcurl starts itself with its first handle, which is not safe beside other threads. */
    g_async_queue_push(idle, api_new(proxy.config, proxy.stop));
    return serve(cli, &proxy, address ? address : "127.0.0.1:7441", error);
}
