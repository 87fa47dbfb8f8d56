#include "server/http/request.h"

#include "common/net/protocol.h"

#include <string.h>
#include <unistd.h>

#define MAX_WAIT_SECONDS 300

const char *request_header(const Request *request, const char *name)
{
    return g_hash_table_lookup(request->message.headers, name);
}

const char *request_parameter(const Request *request, const char *name)
{
    const char *value = MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
    return value && *value ? value : NULL;
}

bool request_number(const Request *request, const char *name, int64_t most, int64_t *value, GError **error)
{
    const char *text = request_parameter(request, name);
    return !text || g_ascii_string_to_signed(text, 10, 0, most, value, NULL) ||
           fail(error, FARM_ERROR_INVALID, "'%s' must be a whole number from 0 to %" G_GINT64_FORMAT, name, most);
}

GBytes *request_body(Request *request, GError **error)
{
    if (!request->spool)
        return g_bytes_new_static(request->body->str, request->body->len);
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(temp_file_fd(request->spool), false, error);
    return file ? g_mapped_file_get_bytes(file) : NULL;
}

json_t *request_parse(const Request *request, GBytes *body, GError **error)
{
    g_autoptr(json_t) json = body && memory_budget_take_for_json(request->storage->budget, body, error)
                                 ? json_parse_bytes(body, "the request", error)
                                 : NULL;
    if (json && !json_is_object(json))
        return fail_null(error, FARM_ERROR_INVALID, "the request must be a JSON object");
    return g_steal_pointer(&json);
}

json_t *request_json(Request *request, GError **error)
{
    g_autoptr(GBytes) body = request_body(request, error);
    return request_parse(request, body, error);
}

int request_body_file(Request *request, GError **error)
{
    if (!request->spool) {
        request->spool = store_begin(request->storage->store, error);
        if (!request->spool || !temp_file_write(request->spool, request->body->str, request->body->len, error))
            return -1;
    }
    lseek(temp_file_fd(request->spool), 0, SEEK_SET);
    return temp_file_fd(request->spool);
}

bool request_store_body(Request *request, const Digest *expected, GError **error)
{
    return request_body_file(request, error) >= 0 &&
           store_commit(request->storage->store, request->spool, expected, error);
}

CacheUser request_cache_user(const Request *request)
{
    return (CacheUser){request->namespace, request->role == ROLE_GUEST ? MAIN_SCOPE : request->key->scope,
                       request->key->name};
}

const char *request_blob_scope(const Request *request)
{
    const char *scope = request->key->scope;
    bool builds = request->role == ROLE_WORKER || (request->role & ROLES_BUILDING && g_str_equal(scope, MAIN_SCOPE));
    return builds ? BUILDS_SCOPE : scope;
}

bool request_watch(Request *request, const char *topic)
{
    int64_t seconds = 0;
    request_number(request, "wait", INT64_MAX, &seconds, NULL);
    request->waiter.deadline = request->arrived_at + MIN(seconds, MAX_WAIT_SECONDS) * G_USEC_PER_SEC;
    if (request->waiter.deadline <= g_get_monotonic_time())
        return false;
    waiters_watch(request->waiters, &request->waiter, topic);
    return true;
}

bool reply_with(Request *request, unsigned status, const char *media_type, struct MHD_Response *response)
{
    g_clear_pointer(&request->response, MHD_destroy_response);
    request->status = status;
    request->response = response;
    reply_header(request, "Content-Type", media_type);
    reply_header(request, "X-Content-Type-Options", "nosniff");
    reply_header(request, "Cache-Control", "no-store");
    reply_header(request, "X-Request-Id", request->id);
    reply_header(request, PROTOCOL_HEADER, G_STRINGIFY(PROTOCOL));
    return true;
}

bool reply_bytes(Request *request, unsigned status, const char *media_type, GBytes *body)
{
    size_t size;
    void *data = (void *)g_bytes_get_data(body, &size);
    return reply_with(
        request, status, media_type,
        MHD_create_response_from_buffer_with_free_callback_cls(size, data, (GDestroyNotify)g_bytes_unref, body));
}

bool reply_text(Request *request, unsigned status, const char *media_type, char *body)
{
    return reply_bytes(request, status, media_type, g_bytes_new_take(body, strlen(body)));
}

static bool reply_json_as(Request *request, unsigned status, const char *media_type, json_t *body)
{
    char *text = json_canonical(body);
    json_decref(body);
    return reply_text(request, status, media_type, text);
}

bool reply_json(Request *request, unsigned status, json_t *body)
{
    return body && reply_json_as(request, status, "application/json", body);
}

bool request_has_failed(const Request *request)
{
    bool is_miss = error_is(request->problem, FARM_ERROR_NOT_FOUND) && request->route &&
                   g_str_has_prefix(request->route->pattern, "/cache/");
    return request->problem && !is_miss && !error_is(request->problem, FARM_ERROR_INCOMPLETE) &&
           !error_is(request->problem, FARM_ERROR_CANCELLED);
}

void reply_problem(Request *request, const GError *error)
{
    FarmError code = error_code(error);
    unsigned status = error_http_status(code);
    g_clear_error(&request->problem);
    request->problem = g_error_copy(error);
    /* The name of one of the farm's files would make a client think that its own disk was full. */
    g_autofree char *detail = text_printable(code == FARM_ERROR_DISK_FULL
                                                 ? "the farm's disk is full; it takes writes again once there is room"
                                                 : error->message);
    const char *accepted = request_header(request, "accept");
    bool wants_page = accepted && g_str_has_prefix(accepted, "text/html");
    if (wants_page)
        request->services->reply_problem_page(request, status, detail);
    else
        reply_json_as(request, status, "application/problem+json",
                      json_pack("{ss ss si ss ss*}", "type", error_problem_type(code), "title",
                                MHD_get_reason_phrase_for(status), "status", (int)status, "detail", detail,
                                "request_id", request_has_failed(request) ? request->id : NULL));
    if (code == FARM_ERROR_TOO_OFTEN)
        reply_header(request, "Retry-After", "1");
    if (code != FARM_ERROR_UNAUTHENTICATED)
        return;
    reply_header(request, "WWW-Authenticate", "Signature");
    /* A browser would cover the page with a dialog for a password. */
    bool from_browser = wants_page || request_header(request, "sec-fetch-site");
    if (request->route && request->route->roles & OR_TOKEN && !from_browser)
        reply_header(request, "WWW-Authenticate", "Basic realm=\"accelfarm\"");
}

void reply_header(Request *request, const char *name, const char *value)
{
    MHD_add_response_header(request->response, name, value);
}
