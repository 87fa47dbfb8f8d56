#include "workers/fetch/proxy.h"

#include "common/base/fs.h"
#include "common/net/acceptor.h"
#include "workers/fetch/authority.h"
#include "workers/fetch/git_server.h"
#include "workers/fetch/loopback.h"
#include "workers/fetch/settings.h"

#include <string.h>
#include <unistd.h>

#define MAX_CONNECTIONS 64
/* The farm may be restarting. */
#define PATIENCE_SECONDS 900
#define TUNNEL_IS_OPEN "HTTP/1.1 200 OK\r\n\r\n"

struct Proxy {
    const Job *job;
    Authority *authority;
    Ledger *ledger;
    Loopback *loopback;
    Acceptor *acceptor;
};

typedef struct {
    Proxy *proxy;
    const Latch *stop;
    Stream *stream;
    Api *api;
    GUri *server; /* the one that the job believes it has reached */
} Connection;

static void connection_clear(Connection *connection)
{
    g_clear_pointer(&connection->api, api_free);
    g_clear_pointer(&connection->server, g_uri_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Connection, connection_clear)

static void send_failure(const Connection *connection, const GError *error)
{
    bool refused = error_is(error, FARM_ERROR_FORBIDDEN);
    /* A script may be waiting for a server of its own to come up, and would take any reply for that. */
    if (refused && loopback_has_host(g_uri_get_host(connection->server)))
        return;
    g_autofree char *text = g_strconcat("accelfarm: ", error->message, NULL);
    http_send_text(connection->stream,
                   refused                                 ? "403 Forbidden"
                   : error_is(error, FARM_ERROR_NOT_FOUND) ? "404 Not Found"
                                                           : "502 Bad Gateway",
                   text);
}

static bool send_file(Stream *stream, const HttpRequest *request, const Lookup *lookup, GError **error)
{
    bool wants_body = g_str_equal(request->method, "GET");
    auto_fd int fd = wants_body ? ledger_open_file(lookup, error) : -1;
    if (wants_body && fd < 0)
        return false;
    bool open = http_send_head(stream, "200 OK", "application/octet-stream", lookup->answer->size) && wants_body;
    char buffer[65536];
    for (ssize_t at = 0, got; open && (got = pread(fd, buffer, sizeof buffer, at)) > 0; at += got)
        open = stream_write(stream, buffer, (size_t)got);
    return true;
}

static void answer(const Connection *connection, const HttpRequest *request, const char *url)
{
    g_autofree char *repository = git_server_repository(request, url);
    bool reads = text_is_among(request->method, WORDS("GET", "HEAD")) && !g_str_has_suffix(url, "git-receive-pack");
    if (!repository && !reads) {
        g_autoptr(GString) unread = http_read_body(connection->stream, request);
        if (!loopback_has_host(g_uri_get_host(connection->server)))
            http_send_text(connection->stream, "405 Method Not Allowed",
                           "accelfarm: a job can only clone and download");
        return;
    }
    g_auto(Lookup) lookup = {0};
    g_autoptr(GError) error = NULL;
    Fetch asked = {repository ? NULL : (char *)url, repository};
    if (ledger_look_up(connection->proxy->ledger, connection->api, &asked, &lookup, &error) && repository)
        git_server_answer(connection->stream, request, &lookup);
    else if (error || !send_file(connection->stream, request, &lookup, &error))
        send_failure(connection, error);
}

static void answer_in_tunnel(const Connection *connection, const char *authority)
{
    Stream *stream = connection->stream;
    if (!stream_print(stream, TUNNEL_IS_OPEN))
        return;
    bool is_secure = stream_wants_tls(stream);
    const char *host = g_uri_get_host(connection->server);
    if (is_secure && !stream_start_tls(stream, authority_pose_as(connection->proxy->authority, host)))
        return;
    g_autoptr(HttpRequest) request = http_read_head(stream);
    g_autofree char *url = request && *request->target == '/'
                               ? g_strconcat(is_secure ? "https://" : "http://", authority, request->target, NULL)
                               : NULL;
    if (url)
        answer(connection, request, url);
}

/* The request as its sender would have made it with no proxy, except that it is the connection's last. */
static char *write_for_server(const HttpRequest *request)
{
    const char *path = strchr(strstr(request->target, "//") + 2, '/');
    GString *head = g_string_new(NULL);
    g_string_printf(head, "%s %s HTTP/1.1\r\n", request->method, path ? path : "/");
    list_each (const char, line, request->headers)
        if (!g_regex_match_simple("^(proxy-)?connection:", line, G_REGEX_CASELESS | G_REGEX_RAW, 0))
            g_string_append_printf(head, "%s\r\n", line);
    g_string_append_printf(head, "Connection: %s\r\n\r\n", *http_header(request, "Upgrade") ? "Upgrade" : "close");
    return g_string_free(head, false);
}

static bool pass_to_own_server(const Connection *connection, const HttpRequest *request, bool is_tunnel)
{
    Loopback *loopback = connection->proxy->loopback;
    int port = g_uri_get_port(connection->server) < 0 ? 80 : g_uri_get_port(connection->server);
    int server = port == PROXY_PORT
                     ? -1
                     : loopback_connect(loopback, g_uri_get_host(connection->server), port, connection->stop);
    if (server < 0)
        return false;
    g_autofree char *first = is_tunnel ? g_strdup("") : write_for_server(request);
    if (is_tunnel)
        stream_print(connection->stream, TUNNEL_IS_OPEN);
    loopback_join(loopback, server, first, connection->stream, connection->stop);
    return true;
}

static void serve(int socket, const Latch *stop, void *context)
{
    Proxy *proxy = context;
    g_auto(Stream) stream = {socket};
    g_autoptr(HttpRequest) request = http_read_head(&stream);
    if (!request)
        return;
    g_auto(Connection) connection = {proxy, stop, &stream, api_new(proxy->job->task->worker->config, stop)};
    api_set_patience(connection.api, PATIENCE_SECONDS);
    if (g_str_equal(request->method, "GIT")) {
        git_server_converse(&stream, request, proxy->ledger, connection.api);
        return;
    }
    bool is_tunnel = g_str_equal(request->method, "CONNECT");
    g_autofree char *url = g_strconcat(is_tunnel ? "https://" : "", request->target, NULL);
    connection.server = g_uri_parse(url, G_URI_FLAGS_ENCODED | G_URI_FLAGS_PARSE_RELAXED, NULL);
    if (!connection.server || !g_uri_get_host(connection.server) || !strstr(url, "//"))
        http_send_text(&stream, "400 Bad Request", "accelfarm: this is a job's proxy, and needs a whole address");
    else if (pass_to_own_server(&connection, request, is_tunnel))
        return;
    else if (is_tunnel)
        answer_in_tunnel(&connection, request->target);
    else
        answer(&connection, request, url);
}

static void start(const int *sockets, size_t count, void *context)
{
    Proxy *proxy = context;
    proxy->loopback = loopback_new(sockets + 1, count - 1);
    proxy->acceptor = acceptor_start(sockets[0], MAX_CONNECTIONS, serve, proxy);
}

Proxy *proxy_open(const Job *job, Sandbox *sandbox, Command *command, GError **error)
{
    g_autoptr(Proxy) proxy = g_new(Proxy, 1);
    *proxy = (Proxy){job, authority_new(error), ledger_new(job)};
    g_autofree char *certificate = proxy->authority ? authority_pem(proxy->authority) : NULL;
    if (!proxy->authority || !proxy_settings_apply(job, certificate, sandbox, error))
        return NULL;
    command->service = (Service){PROXY_PORT, start, proxy};
    return g_steal_pointer(&proxy);
}

GError *proxy_report(Proxy *proxy, json_t *result)
{
    g_clear_pointer(&proxy->acceptor, acceptor_stop);
    ledger_report(proxy->ledger, result);
    return ledger_failure(proxy->ledger) ? g_error_copy(ledger_failure(proxy->ledger)) : NULL;
}

void proxy_close(Proxy *proxy)
{
    g_clear_pointer(&proxy->acceptor, acceptor_stop);
    g_clear_pointer(&proxy->loopback, loopback_free);
    g_clear_pointer(&proxy->authority, authority_free);
    ledger_free(proxy->ledger);
    g_free(proxy);
}
