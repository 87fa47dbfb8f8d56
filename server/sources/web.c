#include "server/sources/web.h"

#include "server/sources/url.h"

#include <curl/curl.h>
#include <string.h>

#define MAX_REDIRECTS 5
#define LFS_MEDIA_TYPE "application/vnd.git-lfs+json"

typedef struct {
    const WebCall *call;
    CURL *curl;
    struct curl_slist *headers;
    int64_t received;
    GError *error;
} Transfer;

static void transfer_clear(Transfer *transfer)
{
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    g_clear_error(&transfer->error);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Transfer, transfer_clear)

static long status_of(const Transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t receive(const char *data, size_t one G_GNUC_UNUSED, size_t size, void *context)
{
    Transfer *transfer = context;
    const WebCall *call = transfer->call;
    if (status_of(transfer) != 200)
        return size;
    transfer->received += (int64_t)size;
    if (transfer->received > call->limit)
        return fail(&transfer->error, FARM_ERROR_SOURCE, "the server sent more than was expected");
    if (call->file)
        return temp_file_write(call->file, data, size, &transfer->error) ? size : 0;
    g_string_append_len(call->text, data, (gssize)size);
    return size;
}

static int is_stopping(void *stop, curl_off_t a G_GNUC_UNUSED, curl_off_t b G_GNUC_UNUSED, curl_off_t c G_GNUC_UNUSED,
                       curl_off_t d G_GNUC_UNUSED)
{
    return latch_is_set(stop);
}

static bool add_headers(Transfer *transfer, const json_t *given, const char *credentials, GError **error)
{
    json_each_member (name, given) {
        g_autofree char *line = g_strconcat(name, ": ", json_text_or(given, name, ""), NULL);
        if (g_ascii_strcasecmp(name, "authorization") == 0)
            credentials = NULL;
        if (!strpbrk(line, "\r\n") && g_ascii_strcasecmp(name, "host") != 0)
            transfer->headers = curl_slist_append(transfer->headers, line);
    }
    if (transfer->call->body)
        strv_each (line, WORDS("Accept: " LFS_MEDIA_TYPE, "Content-Type: " LFS_MEDIA_TYPE))
            transfer->headers = curl_slist_append(transfer->headers, line);
    g_autofree char *secret = credentials ? git_access_header(credentials, error) : NULL;
    if (secret)
        transfer->headers = curl_slist_append(transfer->headers, secret);
    return secret || !credentials;
}

static bool perform(const Visit *visit, Transfer *transfer, const char *url, GError **error)
{
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "git/accelfarm-" ACCELFARM_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    if (transfer->call->body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, transfer->call->body);
    if (g_getenv("GIT_SSL_CAINFO"))
        curl_easy_setopt(curl, CURLOPT_CAINFO, g_getenv("GIT_SSL_CAINFO"));
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MAX(1, (visit->deadline - g_get_monotonic_time()) / 1000));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stopping);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, visit->stop);
    CURLcode code = curl_easy_perform(curl);
    if (transfer->error)
        return fail_with(error, &transfer->error);
    return code == CURLE_OK || fail(error, FARM_ERROR_SOURCE, "%s", curl_easy_strerror(code));
}

/* A query often holds a signed token, so no message shows one. */
static char *call_at(const Visit *visit, const WebCall *call, const char *url, int redirects, GError **error)
{
    g_autofree char *bare = g_strndup(url, strcspn(url, "?"));
    g_autofree char *normal = url_normalise(bare, error);
    const char *credentials, *next = NULL;
    if (!normal || !visit_allows(visit, normal, &credentials, error))
        return NULL;
    if (!url_is_http(normal))
        return fail_null(error, FARM_ERROR_SOURCE, "'%s' is not an HTTP address", normal);
    g_autofree char *target = g_strconcat(normal, url + strlen(bare), NULL);
    g_auto(Transfer) transfer = {call, curl_easy_init()};
    if (!add_headers(&transfer, redirects ? NULL : call->headers, credentials, error) ||
        !perform(visit, &transfer, target, error))
        return NULL;
    if (status_of(&transfer) == 200)
        return g_steal_pointer(&normal);
    curl_easy_getinfo(transfer.curl, CURLINFO_REDIRECT_URL, &next);
    if (next && redirects < MAX_REDIRECTS)
        return call_at(visit, call, next, redirects + 1, error);
    return fail_null(error, FARM_ERROR_SOURCE, "%s answered with HTTP status %ld", normal, status_of(&transfer));
}

char *web_call(const Visit *visit, const WebCall *call, GError **error)
{
    return call_at(visit, call, call->url, 0, error);
}
