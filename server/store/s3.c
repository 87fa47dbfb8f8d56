#include "server/store/s3.h"

#include "common/base/bounds.h"
#include "common/net/authorities.h"
#include "server/store/aws.h"
#include "server/store/xml.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define AT_ONCE 16L
/* Each idle handle keeps up to AT_ONCE connections open. */
#define MAX_IDLE 16
#define PATIENCE (8 * G_TIME_SPAN_SECOND)
#define SILENCE (20 * G_TIME_SPAN_SECOND)
#define MAX_UNANSWERED 48
/* Beyond one for each call. It ends a call that fails for ever while others succeed. */
#define MAX_FAILURES 16

struct S3 {
    char *bucket;
    char *base; /* the bucket's URL, with a final slash */
    char *provider;
    Aws *aws;
    const Latch *stop;
    atomic_int callers;
    _Atomic int64_t answered_at;   /* when a call last succeeded or ended a quiet time, on the monotonic clock */
    _Atomic int64_t failing_since; /* 0 while calls succeed */
    GAsyncQueue *idle;             /* of CURLM, which keep connections open */
};

static void free_multi(void *multi)
{
    curl_multi_cleanup(multi);
}

S3 *s3_open(const char *bucket, const Latch *stop, GError **error)
{
    Aws *aws = aws_open(stop, error);
    if (!aws)
        return NULL;
    S3 *s3 = g_new(S3, 1);
    *s3 = (S3){g_strdup(bucket),
               aws_bucket_url(aws, bucket),
               g_strdup_printf("aws:amz:%s:s3", aws_region(aws)),
               aws,
               stop,
               .idle = g_async_queue_new_full(free_multi)};
    return s3;
}

void s3_free(S3 *s3)
{
    g_async_queue_unref(s3->idle);
    g_free(s3->bucket);
    g_free(s3->base);
    g_free(s3->provider);
    aws_free(s3->aws);
    g_free(s3);
}

static void forget_reply(S3Call *call)
{
    if (call->reply)
        g_string_free(g_steal_pointer(&call->reply), true);
    g_clear_pointer(&call->received, temp_file_free);
    g_clear_pointer(&call->etag, g_free);
}

static void call_clear(void *call)
{
    forget_reply(call);
    g_free(((S3Call *)call)->target);
}

GArray *s3_calls_new(void)
{
    GArray *calls = g_array_new(false, false, sizeof(S3Call));
    g_array_set_clear_func(calls, call_clear);
    return calls;
}

typedef struct {
    S3Call *call;
    CURL *curl;
    struct curl_slist *headers;
    AwsKey *key;
    int64_t sent;
    int64_t moved, moved_at; /* bytes either way, and when the last one went */
    bool done;
    GError *error;
} Transfer;

static size_t on_send(char *buffer, size_t one G_GNUC_UNUSED, size_t room, void *context)
{
    Transfer *transfer = context;
    const S3Call *call = transfer->call;
    ssize_t size = (ssize_t)MIN((int64_t)room, call->size - transfer->sent);
    if (call->text)
        memcpy(buffer, call->text + transfer->sent, (size_t)size);
    else if ((size = pread(call->file, buffer, (size_t)size, call->offset + transfer->sent)) < 0)
        return CURL_READFUNC_ABORT;
    transfer->sent += size;
    return (size_t)size;
}

static size_t on_receive(char *data, size_t one G_GNUC_UNUSED, size_t size, void *context)
{
    Transfer *transfer = context;
    S3Call *call = transfer->call;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &call->status);
    if (call->received && call->status == 200)
        return temp_file_write(call->received, data, size, &transfer->error) ? size : 0;
    return g_string_append_len(call->reply, data, (gssize)size)->len < 16 * MIB ? size : 0;
}

/* While it joins an upload's parts, the service sends only a space now and then, which is below any least speed. */
static int on_progress(void *context, curl_off_t to_get G_GNUC_UNUSED, curl_off_t got, curl_off_t to_send G_GNUC_UNUSED,
                       curl_off_t sent)
{
    Transfer *transfer = context;
    int64_t now = g_get_monotonic_time();
    if (got + sent != transfer->moved)
        transfer->moved_at = now;
    transfer->moved = got + sent;
    return now - transfer->moved_at > (g_str_equal(transfer->call->method, "POST") ? 6 * SILENCE : SILENCE);
}

static bool prepare(const S3 *s3, Transfer *transfer, GError **error)
{
    S3Call *call = transfer->call;
    forget_reply(call);
    call->reply = g_string_new(NULL);
    if (call->store && !(call->received = store_begin(call->store, error)))
        return false;
    const AwsKey *key = transfer->key = aws_key(s3->aws, error);
    if (!key)
        return false;
    transfer->moved_at = g_get_monotonic_time();
    g_autofree char *session = key->session ? g_strconcat("x-amz-security-token: ", key->session, NULL) : NULL;
    g_autofree char *url = g_strconcat(s3->base, call->target, NULL);
    Digest payload = *call->digest.hex ? call->digest : digest_of("", 0);
    g_autofree char *hash = g_strconcat("x-amz-content-sha256: ", payload.hex, NULL);
    strv_each (header, WORDS(hash, session))
        transfer->headers = curl_slist_append(transfer->headers, header);

    CURL *curl = transfer->curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, s3->provider);
    curl_easy_setopt(curl, CURLOPT_USERNAME, key->key_id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, key->secret);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 5L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    authorities_apply(curl, "AWS_CA_BUNDLE");
    if (*call->digest.hex) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->size);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_send);
        curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
    }
    return true;
}

static bool judge(const S3 *s3, Transfer *transfer, CURLcode result, GError **error)
{
    S3Call *call = transfer->call;
    struct curl_header *etag;
    if (transfer->error)
        return fail_with(error, &transfer->error);
    if (result != CURLE_OK)
        return fail(error, FARM_ERROR_UNREACHABLE, "the bucket '%s' is not available: %s", s3->bucket,
                    curl_easy_strerror(result == CURLE_ABORTED_BY_CALLBACK ? CURLE_OPERATION_TIMEDOUT : result));
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &call->status);
    if (curl_easy_header(transfer->curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
        call->etag = g_strdup(etag->value);
    /* The end of an upload in parts can fail under the status 200. */
    g_autoptr(GPtrArray) codes = xml_texts(call->reply, "Code");
    g_autoptr(GPtrArray) messages = xml_texts(call->reply, "Message");
    const char *code = codes->len ? codes->pdata[0] : NULL;
    if (code ? g_str_equal(code, "NoSuchKey") : call->status / 100 == 2)
        return true;
    if (call->may_be_denied && !g_strcmp0(code, "AccessDenied"))
        return true;
    bool is_stale = code && text_is_among(code, WORDS("ExpiredToken", "InvalidToken", "TokenRefreshRequired",
                                                      "InvalidAccessKeyId"));
    bool passing = (is_stale && aws_note_refusal(s3->aws, transfer->key)) || call->status >= 500 ||
                   call->status == 429 || call->status == 200 || !g_strcmp0(code, "RequestTimeout");
    return fail(error, passing ? FARM_ERROR_UNREACHABLE : FARM_ERROR_SYSTEM, "the bucket '%s' answered %ld %s: %s",
                s3->bucket, call->status, code ? code : "", messages->len ? (char *)messages->pdata[0] : "no reason");
}

static void end_transfer(CURLM *multi, Transfer *transfer)
{
    curl_multi_remove_handle(multi, transfer->curl);
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    g_clear_pointer(&transfer->key, aws_key_unref);
    g_clear_error(&transfer->error);
    *transfer = (Transfer){transfer->call, .done = transfer->done};
}

/* Stops at the first failure. */
static bool run_once(S3 *s3, CURLM *multi, Transfer *transfers, unsigned count, GError **error)
{
    struct curl_waitfd stop = {latch_fd(s3->stop), CURL_WAIT_POLLIN, 0};
    bool fine = true;
    int running = 0, left;
    for (unsigned next = 0; fine && (running > 0 || next < count);) {
        for (; fine && running < AT_ONCE && next < count; next++)
            if (!transfers[next].done && (fine = prepare(s3, &transfers[next], error)))
                running += curl_multi_add_handle(multi, transfers[next].curl) == CURLM_OK;
        curl_multi_perform(multi, &running);
        for (const CURLMsg *message; fine && (message = curl_multi_info_read(multi, &left));) {
            Transfer *transfer;
            curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
            fine = transfer->done = judge(s3, transfer, message->data.result, error);
            end_transfer(multi, transfer);
            if (fine) {
                s3->answered_at = g_get_monotonic_time();
                s3->failing_since = 0;
            }
        }
        if (fine && running > 0 && (running == AT_ONCE || next == count))
            curl_multi_poll(multi, &stop, s3->stop ? 1 : 0, 1000, NULL);
        fine = fine && (!stop.revents || fail(error, FARM_ERROR_CANCELLED, "the farm is shutting down"));
    }
    for (unsigned i = 0; i < count; i++)
        end_transfer(multi, &transfers[i]);
    return fine;
}

/* All calls share the patience, so that those that waited for one another do not each wait anew. */
static bool is_worth_retrying(S3 *s3)
{
    int64_t now = g_get_monotonic_time(), none = 0;
    atomic_compare_exchange_strong(&s3->failing_since, &none, now);
    int64_t since = s3->failing_since;
    return since == 0 || now < since + PATIENCE;
}

bool s3_run(S3 *s3, GArray *calls, GError **error)
{
    /* A silent service must not take all the daemon's threads, which workers' heartbeats need too. */
    int64_t started = g_get_monotonic_time();
    if (calls->len == 0)
        return true;
    if (s3->callers >= MAX_UNANSWERED && started > s3->answered_at + 2 * G_TIME_SPAN_SECOND)
        return fail(error, FARM_ERROR_UNREACHABLE, "the bucket '%s' does not answer", s3->bucket);
    if (s3->callers++ == 0 && s3->failing_since == 0)
        s3->answered_at = started;
    g_autofree Transfer *transfers = g_new0(Transfer, calls->len + 1);
    for (unsigned i = 0; i < calls->len; i++)
        transfers[i].call = &g_array_index(calls, S3Call, i);
    CURLM *multi = g_async_queue_try_pop(s3->idle);
    if (!multi)
        curl_multi_setopt(multi = curl_multi_init(), CURLMOPT_MAXCONNECTS, AT_ONCE);
    g_autoptr(GError) cause = NULL;
    unsigned failures = 0;
    for (int pause = 10; !run_once(s3, multi, transfers, calls->len, &cause); pause = MIN(2 * pause, 1000)) {
        if (!error_is(cause, FARM_ERROR_UNREACHABLE) || !is_worth_retrying(s3) ||
            ++failures > calls->len + MAX_FAILURES || latch_wait(s3->stop, pause))
            break;
        g_clear_error(&cause);
    }
    if (g_async_queue_length(s3->idle) < MAX_IDLE)
        g_async_queue_push_front(s3->idle, multi);
    else
        curl_multi_cleanup(multi);
    s3->callers--;
    return !cause || fail_with(error, &cause);
}
