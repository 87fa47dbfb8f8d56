#include "server/sources/web.h"

#include "common/base/fs.h"
#include "common/net/authorities.h"
#include "server/sources/notes.h"
#include "server/sources/url.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MAX_REDIRECTS 5
#define MAX_BUSY_REPLIES 6
#define SILENCE_SECONDS 60L
#define LFS_MEDIA_TYPE "application/vnd.git-lfs+json"

typedef struct {
    const Visit *visit;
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

static bool fits(const WebCall *call, int64_t size, GError **error)
{
    g_autofree char *limit =
        size > call->limit ? g_format_size_full((uint64_t)call->limit, G_FORMAT_SIZE_IEC_UNITS) : NULL;
    return !limit || fail(error, FARM_ERROR_SOURCE, "the server sends more than the limit of %s", limit);
}

static bool take(Transfer *transfer, const char *data, size_t size, GError **error)
{
    const WebCall *call = transfer->call;
    transfer->received += (int64_t)size;
    visit_count(transfer->visit, size);
    if (!fits(call, transfer->received, error))
        return false;
    return call->file ? temp_file_write(call->file, data, size, error)
                      : g_string_append_len(call->text, data, (gssize)size) != NULL;
}

static size_t receive(const char *data, size_t one G_GNUC_UNUSED, size_t size, void *context)
{
    Transfer *transfer = context;
    curl_off_t announced = 0;
    if (status_of(transfer) != 200)
        return size;
    curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    return fits(transfer->call, announced, &transfer->error) && take(transfer, data, size, &transfer->error) ? size : 0;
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
    g_autofree char *secret = credentials ? access_header(credentials, error) : NULL;
    if (secret)
        transfer->headers = curl_slist_append(transfer->headers, secret);
    return secret || !credentials;
}

static bool perform(Transfer *transfer, const char *url, GError **error)
{
    const Visit *visit = transfer->visit;
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT,
                     transfer->call->kind == RULE_GIT ? "git/accelfarm-" ACCELFARM_VERSION
                                                      : "accelfarm/" ACCELFARM_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    if (transfer->call->body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, transfer->call->body);
    authorities_apply(curl, "GIT_SSL_CAINFO");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MAX(1, (visit->deadline - g_get_monotonic_time()) / 1000));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SILENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stopping);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, visit->stop);
    CURLcode code = curl_easy_perform(curl);
    if (transfer->error)
        return fail_with(error, &transfer->error);
    /* At the deadline, or when the daemon stops, visit_wait() has the better words. */
    return code == CURLE_OK ||
           (visit_wait(visit, 10, error) && fail(error, FARM_ERROR_SOURCE, "%s", curl_easy_strerror(code)));
}

static bool perform_patiently(Transfer *transfer, const char *url, GError **error)
{
    for (int replies = 1; perform(transfer, url, error); replies++) {
        curl_off_t asked = 0;
        curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &asked);
        bool busy = status_of(transfer) == 429 || (status_of(transfer) == 503 && asked > 0);
        int64_t seconds = asked > 0 ? MIN(asked, INT32_MAX) : 1 << (replies - 1);
        if (!busy || (asked <= 0 && replies >= MAX_BUSY_REPLIES) || !visit_wait(transfer->visit, seconds * 1000, NULL))
            return true;
    }
    return false;
}

static FarmError code_for_absence(const WebCall *call)
{
    return call->kind == RULE_URL ? FARM_ERROR_NOT_FOUND : FARM_ERROR_SOURCE;
}

bool web_copy_file(const Visit *visit, const WebCall *call, const char *path, GError **error)
{
    struct stat status;
    auto_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | (call->kind == RULE_GIT ? O_NOFOLLOW : 0));
    if (fd < 0 && errno != ENOENT && errno != ENOTDIR)
        return fail(error, FARM_ERROR_SOURCE, "cannot read '%s': %s", path, g_strerror(errno));
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, code_for_absence(call), "there is no file '%s'", path);
    if (!fits(call, status.st_size, error))
        return false;
    Transfer transfer = {visit, call};
    char buffer[65536];
    ssize_t got;
    while ((got = read(fd, buffer, sizeof buffer)) > 0)
        if (!take(&transfer, buffer, (size_t)got, error) || !visit_wait(visit, 0, error))
            return false;
    return got == 0 || fail(error, FARM_ERROR_SOURCE, "cannot read '%s': %s", path, g_strerror(errno));
}

/* A query often holds a signed token, so no message shows one. */
static char *call_at(const Visit *visit, const WebCall *call, const char *url, int redirects, GError **error)
{
    g_autofree char *normal = url_of_file(url, error);
    if (!normal)
        return NULL;
    g_autofree char *bare = g_strndup(normal, strcspn(normal, "?"));
    if (!url_is_http(bare) && (redirects > 0 || call->kind == RULE_GIT))
        return fail_null(error, FARM_ERROR_SOURCE, "'%s' is not an HTTP address", bare);
    const char *credentials = NULL, *next = NULL;
    g_autofree char *place =
        call->kind == RULE_CHANNEL ? g_strdup(bare) : visit_locate(visit, call->kind, bare, &credentials, error);
    if (!place)
        return NULL;
    if (!url_is_http(place)) {
        g_autofree char *path = url_path(place) ? g_uri_unescape_string(url_path(place), NULL) : NULL;
        return web_copy_file(visit, call, path ? path : "", error) ? g_steal_pointer(&bare) : NULL;
    }
    g_autofree char *target = g_strconcat(place, normal + strlen(bare), NULL);
    g_auto(Transfer) transfer = {visit, call, curl_easy_init()};
    if (!add_headers(&transfer, redirects ? NULL : call->headers, credentials, error) ||
        !perform_patiently(&transfer, target, error))
        return NULL;
    long status = status_of(&transfer);
    if (status == 200)
        return g_steal_pointer(&bare);
    curl_easy_getinfo(transfer.curl, CURLINFO_REDIRECT_URL, &next);
    if (next && redirects < MAX_REDIRECTS)
        return call_at(visit, call, next, redirects + 1, error);
    return fail_null(error, status == 404 || status == 410 ? code_for_absence(call) : FARM_ERROR_SOURCE,
                     "%s answered with HTTP status %ld%s", place, status,
                     status == 429 ? ", as it gets too many requests; try again later" : "");
}

char *web_call(const Visit *visit, const WebCall *call, GError **error)
{
    return call_at(visit, call, call->url, 0, error);
}

bool web_keep(const Visit *visit, TempFile *file, GError **error)
{
    return store_commit(visit->storage->store, file, NULL, error) &&
           storage_grant_with(visit->storage, visit->namespace, BUILDS_SCOPE, WORDS(temp_file_digest(file)->hex), 1,
                              NULL, NULL, error);
}

bool web_keep_json(const Visit *visit, const json_t *value, Digest *digest, GError **error)
{
    g_autofree char *text = json_canonical(value);
    *digest = digest_of(text, strlen(text));
    int64_t size;
    if (!storage_size(visit->storage, visit->namespace, digest, &size, error))
        return false;
    g_autoptr(TempFile) file = size < 0 ? store_begin(visit->storage->store, error) : NULL;
    return size >= 0 || (file && temp_file_write(file, text, strlen(text), error) && web_keep(visit, file, error));
}

bool web_keep_checked(const Visit *visit, TempFile *file, const char *kind, GError **error)
{
    g_autofree char *folder = notes_open(visit, kind, error);
    g_autoptr(json_t) note = json_object();
    if (!folder || !web_keep(visit, file, error))
        return false;
    notes_keep(folder, temp_file_digest(file)->hex, note);
    return true;
}

GPtrArray *web_list_wanted(const Visit *visit, const GPtrArray *digests, const char *kind, GError **error)
{
    g_autofree char *folder = notes_open(visit, kind, error);
    GPtrArray *wanted = folder ? storage_missing(visit->storage, visit->namespace, BUILDS_SCOPE, digests, error) : NULL;
    list_each (const char, hex, wanted ? digests : NULL) {
        g_autoptr(json_t) earlier = notes_recall(folder, hex);
        if (!earlier)
            text_list_add_once(wanted, hex);
    }
    return wanted;
}
