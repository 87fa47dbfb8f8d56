#include "common/net/api.h"

#include "common/base/bounds.h"
#include "common/net/api_failure.h"
#include "common/net/authorities.h"
#include "common/net/protocol.h"
#include "common/net/signature.h"

#include <curl/curl.h>
#include <string.h>
#include <unistd.h>

#define CONNECT_SECONDS 5L
#define STALL_SECONDS 30
/* A farm that asks for fewer requests is there, so even an impatient caller waits for it. */
#define RATE_PATIENCE G_TIME_SPAN_MINUTE
#define MAX_REPLY_SIZE (256 * MIB)

typedef struct curl_slist HeaderList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HeaderList, curl_slist_free_all)

struct Api {
    const Config *config;
    const Latch *cancel;
    int patience;
    HttpProxy *proxy;
    CURLM *multi;
    CURL *curl;
    char detail[CURL_ERROR_SIZE];
};

typedef struct {
    Api *api;
    const ApiCall *call;
    GString *reply;
    int64_t sent;
    bool sunk;
    int64_t progressed_at;
    GError *error;
} Exchange;

Api *api_new(const Config *config, const Latch *cancel)
{
    Api *api = g_new(Api, 1);
    *api = (Api){.config = config,
                 .cancel = cancel,
                 .proxy = http_proxy_for(config->url),
                 .curl = curl_easy_init(),
                 .multi = curl_multi_init()};
    return api;
}

void api_free(Api *api)
{
    curl_easy_cleanup(api->curl);
    curl_multi_cleanup(api->multi);
    g_clear_pointer(&api->proxy, http_proxy_free);
    g_free(api);
}

void api_set_cancel(Api *api, const Latch *cancel)
{
    api->cancel = cancel;
}

const Config *api_config(const Api *api)
{
    return api->config;
}

const Latch *api_cancel(const Api *api)
{
    return api->cancel;
}

void api_set_patience(Api *api, int seconds)
{
    api->patience = seconds;
}

long api_reply_status(const Api *api)
{
    long status = 0;
    curl_easy_getinfo(api->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_receive(char *data, size_t one G_GNUC_UNUSED, size_t size, void *context)
{
    Exchange *exchange = context;
    const ApiCall *call = exchange->call;
    exchange->progressed_at = g_get_monotonic_time();
    if (call->sink && (call->forwarded || api_reply_status(exchange->api) / 100 == 2)) {
        exchange->sunk = true;
        return call->sink(data, size, call->context, &exchange->error) ? size : 0;
    }
    if (exchange->reply->len + size > MAX_REPLY_SIZE)
        return fail(&exchange->error, FARM_ERROR_TOO_LARGE, "the farm's reply is larger than 256 MiB");
    g_string_append_len(exchange->reply, data, (gssize)size);
    return size;
}

static int64_t body_size(const ApiCall *call)
{
    return call->body ? (int64_t)g_bytes_get_size(call->body) : call->file_size;
}

static size_t on_send(char *buffer, size_t one G_GNUC_UNUSED, size_t room, void *context)
{
    Exchange *exchange = context;
    const ApiCall *call = exchange->call;
    size_t size = MIN(room, (size_t)(body_size(call) - exchange->sent));
    if (size > 0 && call->body) {
        memcpy(buffer, (const char *)g_bytes_get_data(call->body, NULL) + exchange->sent, size);
    } else if (size > 0 && pread(call->file, buffer, size, exchange->sent) != (ssize_t)size) {
        fail(&exchange->error, FARM_ERROR_CORRUPT, "a file shrank while it was being uploaded");
        return CURL_READFUNC_ABORT;
    }
    exchange->sent += (int64_t)size;
    exchange->progressed_at = g_get_monotonic_time();
    return size;
}

/* curl rewinds to send again when a kept connection turns out to be closed. */
static int on_rewind(void *context, curl_off_t offset, int origin G_GNUC_UNUSED)
{
    ((Exchange *)context)->sent = offset;
    return CURL_SEEKFUNC_OK;
}

static void add_credentials(const Config *config, const ApiCall *call, GHashTable *headers)
{
    if (config->token) {
        g_hash_table_insert(headers, "authorization", g_strconcat("Bearer ", config->token, NULL));
        return;
    }
    Digest digest = {0};
    if (call->body)
        digest = digest_of(g_bytes_get_data(call->body, NULL), g_bytes_get_size(call->body));
    HttpMessage message = {call->method, g_uri_peek_scheme(config->url), call->target, headers};
    signature_sign(&message, call->body ? &digest : call->file_digest, &config->key,
                   g_get_real_time() / G_USEC_PER_SEC);
}

static HeaderList *request_headers(const Config *config, const ApiCall *call)
{
    g_autoptr(GHashTable) headers = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_hash_table_insert(headers, "host", g_strdup(strstr(config->url, "//") + 2));
    g_hash_table_insert(headers, "user-agent", g_strdup("accelfarm/" ACCELFARM_VERSION));
    if (call->media_type)
        g_hash_table_insert(headers, "content-type", g_strdup(call->media_type));
    /* Asking first costs a round trip, and is the only way to get a clean refusal of a large body. */
    g_hash_table_insert(headers, "expect", g_strdup(body_size(call) > MIB ? "100-continue" : ""));

    if (!call->forwarded) {
        g_hash_table_insert(headers, PROTOCOL_HEADER, g_strdup(G_STRINGIFY(PROTOCOL)));
        add_credentials(config, call, headers);
    }

    HeaderList *list = NULL;
    strv_each (line, call->headers)
        list = curl_slist_append(list, line);
    map_each (name, value, headers) {
        g_autofree char *line = g_strconcat(name, ": ", value, NULL);
        list = curl_slist_append(list, g_strchomp(line));
    }
    return list;
}

static void set_connection_options(Api *api)
{
    CURL *curl = api->curl;
    const Config *config = api->config;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, api->detail);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256 * 1024L);
    curl_easy_setopt(curl, CURLOPT_PROXY, api->proxy ? api->proxy->url : "");
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    if (config->tls_pin) {
        curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, config->tls_pin);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
        curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    } else {
        authorities_apply(curl, NULL);
    }
}

static void set_call_options(CURL *curl, Exchange *exchange, HeaderList *headers)
{
    const ApiCall *call = exchange->call;
    g_autofree char *url = g_strconcat(exchange->api->config->url, call->target, NULL);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)g_str_equal(call->method, "HEAD"));
    if (call->body || call->file_digest) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body_size(call));
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_send);
        curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
        curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_rewind);
        curl_easy_setopt(curl, CURLOPT_SEEKDATA, exchange);
    }
}

/* A farm passes a large body on to its bucket before it answers, which may take a second for each MiB. */
static int64_t allowed_silence(const Exchange *exchange)
{
    const ApiCall *call = exchange->call;
    int64_t passing_on = exchange->sent == body_size(call) && !call->impatient ? exchange->sent / MIB : 0;
    return ((call->impatient ? CONNECT_SECONDS : STALL_SECONDS) + call->wait_seconds + passing_on) * G_USEC_PER_SEC;
}

static CURLcode perform(Exchange *exchange)
{
    Api *api = exchange->api;
    struct curl_waitfd cancel = {latch_fd(api->cancel), CURL_WAIT_POLLIN, 0};
    CURLcode result = CURLE_OPERATION_TIMEDOUT;
    int running, left;
    curl_multi_add_handle(api->multi, api->curl);
    exchange->progressed_at = g_get_monotonic_time();
    while (curl_multi_perform(api->multi, &running) == CURLM_OK && running && !cancel.revents &&
           g_get_monotonic_time() - exchange->progressed_at < allowed_silence(exchange))
        curl_multi_poll(api->multi, &cancel, api->cancel ? 1 : 0, 1000, NULL);
    const CURLMsg *done = curl_multi_info_read(api->multi, &left);
    if (done)
        result = done->data.result;
    curl_multi_remove_handle(api->multi, api->curl);
    return result;
}

static bool check_transport(const Api *api, CURLcode result, GError **error)
{
    if (result == CURLE_OK)
        return !api_failure_is_lasting(api->curl) ||
               api_fail_reply(api_reply_status(api), api->config, api->proxy, error);
    if (latch_is_set(api->cancel))
        return fail(error, FARM_ERROR_CANCELLED, "cancelled");
    return api_fail_transport(api->curl, result, api->detail, api->config, api->proxy, error);
}

static bool check_status(const Api *api, const GString *reply, GError **error)
{
    long status = api_reply_status(api);
    if (status / 100 == 2)
        return true;
    g_autoptr(json_t) problem = json_parse(reply->str, reply->len, "problem", NULL);
    if (!json_text(problem, "detail"))
        return api_fail_reply(status, api->config, api->proxy, error);
    return fail(error, error_from_problem(json_text(problem, "type"), (unsigned)status), "%s",
                json_text(problem, "detail"));
}

/* A later farm judges this program's version itself. The other two headers tell a farm's reply from a proxy's. */
static bool check_farms_age(Api *api, GError **error)
{
    return api_reply_header(api, PROTOCOL_HEADER) || !api_reply_header(api, "X-Request-Id") ||
           !api_reply_header(api, "X-Content-Type-Options") || api_reply_status(api) >= 500 ||
           fail(error, FARM_ERROR_FORBIDDEN,
                "this accelfarm is too new for the farm at %s, which is of version 0.1.0 and hands out no client; ask "
                "its admin to upgrade accelfarmd, or use the programs of that version",
                api->config->url);
}

static bool exchange_once(Exchange *exchange)
{
    Api *api = exchange->api;
    g_autoptr(HeaderList) headers = request_headers(api->config, exchange->call);
    g_string_truncate(exchange->reply, 0);
    exchange->sent = 0;
    curl_easy_reset(api->curl);
    set_connection_options(api);
    set_call_options(api->curl, exchange, headers);
    CURLcode result = perform(exchange);
    return !exchange->error && check_transport(api, result, &exchange->error) &&
           (exchange->call->forwarded ||
            (check_farms_age(api, &exchange->error) && check_status(api, exchange->reply, &exchange->error)));
}

/* Sending again on a dead connection repeats the nonce, which the farm refuses if the first copy did arrive. */
static bool was_resent(const Exchange *exchange)
{
    return error_is(exchange->error, FARM_ERROR_UNAUTHENTICATED) && api_reply_header(exchange->api, "Accelfarm-Replay");
}

GBytes *api_call(Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(GString) reply = g_string_new(NULL);
    Exchange exchange = {.api = api, .call = call, .reply = reply};
    int64_t give_up = 0;
    for (int pause = 20; !exchange_once(&exchange); pause = MIN(2 * pause, 1000)) {
        bool first = give_up == 0;
        if (first)
            give_up = g_get_monotonic_time() + (int64_t)api->patience * G_USEC_PER_SEC;
        int64_t until = give_up + (api_reply_status(api) == 429 ? RATE_PATIENCE : 0);
        bool passing = error_is(exchange.error, FARM_ERROR_UNREACHABLE) && !api_failure_is_lasting(api->curl) &&
                       g_get_monotonic_time() < until;
        if (exchange.sunk || !(passing || (pause < 1000 && was_resent(&exchange))))
            return fail_with_null(error, &exchange.error);
        g_clear_error(&exchange.error);
        if (latch_wait(api->cancel, pause))
            return fail_null(error, FARM_ERROR_CANCELLED, "cancelled");
    }
    return g_string_free_to_bytes(g_steal_pointer(&reply));
}

const char *api_reply_header(Api *api, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(api->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : NULL;
}

Api *api_clone(const Api *api)
{
    Api *clone = api_new(api->config, api->cancel);
    api_set_patience(clone, api->patience);
    return clone;
}
