#include "server/store/bucket.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "server/store/s3.h"
#include "server/store/xml.h"

#include <string.h>
#include <unistd.h>

#define PART_SIZE (64 * MIB)
#define RANDOM_LENGTH 16
#define OBJECT_FORM "^[0-9a-f]{64}-([0-9a-f]{16}){1,2}$"
#define CARD "member-"
#define CARD_FORM "^" CARD "[0-9a-f]{16}$"

struct Bucket {
    char *url;
    char *prefix; /* empty, or with a final slash */
    Store *store;
    S3 *s3;
    const char *_Atomic tag; /* interned */
};

Bucket *bucket_open(const char *url, Store *store, const Latch *stop, GError **error)
{
    g_autoptr(GRegex) form = g_regex_new("^s3://([a-z0-9][a-z0-9.-]*)((?:/[\\w-][\\w.-]*)*)/?$",
                                         G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_str_is_ascii(url) || !g_regex_match(form, url, 0, &match))
        return fail_null(error, FARM_ERROR_INVALID, "--blobs takes s3://BUCKET/PREFIX, in letters, digits and '._-'");
    g_autofree char *name = g_match_info_fetch(match, 1);
    g_autofree char *path = g_match_info_fetch(match, 2);
    S3 *s3 = s3_open(name, stop, error);
    if (!s3)
        return NULL;
    Bucket *bucket = g_new(Bucket, 1);
    *bucket = (Bucket){g_strconcat("s3://", name, path, NULL), *path ? g_strconcat(path + 1, "/", NULL) : g_strdup(""),
                       store, s3, ""};
    return bucket;
}

void bucket_free(Bucket *bucket)
{
    s3_free(bucket->s3);
    g_free(bucket->prefix);
    g_free(bucket->url);
    g_free(bucket);
}

const char *bucket_url(const Bucket *bucket)
{
    return bucket->url;
}

void bucket_set_tag(Bucket *bucket, const char *tag)
{
    bucket->tag = g_intern_string(tag);
}

char *bucket_tag_of(const char *object)
{
    const char *rest = object + DIGEST_LENGTH + 1;
    return g_strndup(rest, strlen(rest) - RANDOM_LENGTH);
}

static S3Call *add_call(const Bucket *bucket, GArray *calls, const char *method, const char *object, const char *query)
{
    g_array_append_vals(calls, &(S3Call){method, g_strconcat(bucket->prefix, object, query, NULL), .file = -1}, 1);
    return &g_array_index(calls, S3Call, calls->len - 1);
}

/* Gives the reply to one call, which sends `text` unless that is NULL. */
static GString *ask(Bucket *bucket, const char *method, const char *object, const char *query, const char *text,
                    GError **error)
{
    g_autoptr(GArray) calls = s3_calls_new();
    S3Call *call = add_call(bucket, calls, method, object, query);
    if (text) {
        call->text = text;
        call->size = (int64_t)strlen(text);
        call->digest = digest_of(text, strlen(text));
    }
    return s3_run(bucket->s3, calls, error) ? g_steal_pointer(&call->reply) : NULL;
}

bool bucket_try(Bucket *bucket, GError **error)
{
    g_autoptr(GString) written = ask(bucket, "PUT", "probe", NULL, "accelfarm\n", error);
    g_autoptr(GString) removed = written ? ask(bucket, "DELETE", "probe", NULL, NULL, error) : NULL;
    return removed;
}

static bool hash_part(S3Call *call, GError **error)
{
    g_autoptr(Hasher) hasher = hasher_new();
    char buffer[64 * KIB];
    for (int64_t at = 0; at < call->size;) {
        ssize_t got = pread(call->file, buffer, MIN(sizeof buffer, (size_t)(call->size - at)), call->offset + at);
        if (got <= 0)
            return fail_errno(error, "cannot read a blob");
        hasher_add(hasher, buffer, (size_t)got);
        at += got;
    }
    call->digest = hasher_finish(hasher);
    return true;
}

static bool send_parts(Bucket *bucket, const char *object, const char *upload, int file, int64_t size, GError **error)
{
    g_autoptr(GArray) calls = s3_calls_new();
    for (int64_t offset = 0; offset < size; offset += PART_SIZE) {
        g_autofree char *query = g_strdup_printf("?partNumber=%u&%s", calls->len + 1, upload + 1);
        S3Call *call = add_call(bucket, calls, "PUT", object, query);
        call->file = file;
        call->offset = offset;
        call->size = MIN(PART_SIZE, size - offset);
        if (!hash_part(call, error))
            return false;
    }
    if (!s3_run(bucket->s3, calls, error))
        return false;
    g_autoptr(GString) list = g_string_new("<CompleteMultipartUpload>");
    for (unsigned i = 0; i < calls->len; i++) {
        const char *etag = g_array_index(calls, S3Call, i).etag;
        g_autofree char *part =
            g_markup_printf_escaped("<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>", i + 1, etag ? etag : "");
        g_string_append(list, part);
    }
    g_string_append(list, "</CompleteMultipartUpload>");
    g_autoptr(GString) reply = ask(bucket, "POST", object, upload, list->str, error);
    /* The status 200 comes before the work is done. */
    g_autoptr(GPtrArray) etags = reply ? xml_texts(reply, "ETag") : NULL;
    return reply && (etags->len > 0 || fail(error, FARM_ERROR_UNREACHABLE, "%s did not finish an upload", bucket->url));
}

static bool put_in_parts(Bucket *bucket, const char *object, int file, int64_t size, GError **error)
{
    g_autoptr(GString) reply = ask(bucket, "POST", object, "?uploads=", "", error);
    if (!reply)
        return false;
    g_autoptr(GPtrArray) ids = xml_texts(reply, "UploadId");
    g_autofree char *id = g_uri_escape_string(ids->len ? ids->pdata[0] : "", NULL, false);
    g_autofree char *upload = g_strconcat("?uploadId=", id, NULL);
    if (send_parts(bucket, object, upload, file, size, error))
        return true;
    g_autoptr(GString) aborted G_GNUC_UNUSED = ask(bucket, "DELETE", object, upload, NULL, NULL);
    return false;
}

static bool plan_upload(Bucket *bucket, json_t *blob, GArray *calls, GError **error)
{
    Digest digest;
    struct stat status;
    json_object_del(blob, "object");
    g_autoptr(GError) cause = NULL;
    auto_fd int file =
        json_digest(blob, "digest", &digest, &cause) ? store_open_blob(bucket->store, &digest, &cause) : -1;
    Digest found;
    if (file < 0 || !digest_of_fd(file, digest.hex, &found, &cause))
        return error_is(cause, FARM_ERROR_NOT_FOUND) || fail_with(error, &cause);
    if (!digest_equal(&found, &digest)) {
        store_remove(bucket->store, &digest);
        return true;
    }
    if (fstat(file, &status) < 0)
        return fail_errno(error, "cannot read blob %s", digest.hex);
    json_object_set_new(blob, "size", json_integer(status.st_size));
    g_autofree char *random = text_random_hex(RANDOM_LENGTH / 2);
    g_autofree char *object = g_strconcat(digest.hex, "-", bucket->tag, random, NULL);
    json_object_set_new(blob, "object", json_string(object));
    if (status.st_size > PART_SIZE)
        return put_in_parts(bucket, object, file, status.st_size, error);
    S3Call *call = add_call(bucket, calls, "PUT", object, NULL);
    call->digest = digest;
    call->file = g_steal_fd(&file);
    call->size = status.st_size;
    return true;
}

bool bucket_put(Bucket *bucket, json_t *blobs, GError **error)
{
    g_autoptr(GArray) calls = s3_calls_new();
    bool fine = true;
    json_each (blob, blobs)
        fine = fine && plan_upload(bucket, blob, calls, error);
    fine = fine && s3_run(bucket->s3, calls, error);
    for (unsigned i = 0; i < calls->len; i++)
        fd_close(&g_array_index(calls, S3Call, i).file);
    return fine;
}

/* To a caller that may not list the whole bucket, a missing object is "access denied". So is every object once the
 * right to read is gone, and that must not pass for their loss. */
static bool check_denials(Bucket *bucket, const GArray *calls, GError **error)
{
    bool any = false;
    array_each (const S3Call, call, calls)
        any = any || call->status == 403;
    if (!any)
        return true;
    g_autofree char *random = text_random_hex(RANDOM_LENGTH / 2), *probe = g_strconcat("probe-", random, NULL);
    g_autoptr(GString) written = ask(bucket, "PUT", probe, NULL, "accelfarm\n", error);
    g_autoptr(GString) read = written ? ask(bucket, "GET", probe, NULL, NULL, error) : NULL;
    g_autoptr(GString) removed G_GNUC_UNUSED = written ? ask(bucket, "DELETE", probe, NULL, NULL, NULL) : NULL;
    return read;
}

static S3Call *add_read(const Bucket *bucket, GArray *calls, const char *object)
{
    S3Call *call = add_call(bucket, calls, "GET", object, NULL);
    call->may_be_denied = true;
    return call;
}

bool bucket_get(Bucket *bucket, json_t *blobs, bool keep, GError **error)
{
    g_autoptr(GArray) calls = s3_calls_new();
    json_each (blob, blobs)
        add_read(bucket, calls, json_text_or(blob, "object", "none"))->store = bucket->store;
    if (!s3_run(bucket->s3, calls, error) || !check_denials(bucket, calls, error))
        return false;
    json_each (blob, blobs) {
        const S3Call *call = &g_array_index(calls, S3Call, blob_index);
        if (call->status != 200 || !g_str_equal(temp_file_digest(call->received)->hex, json_text(blob, "digest")))
            json_object_set_new(blob, "lost", json_string(call->status == 200 ? "damaged" : "missing"));
        else if (keep && !store_commit(bucket->store, call->received, NULL, error))
            return false;
    }
    return true;
}

bool bucket_delete(Bucket *bucket, const json_t *blobs, GError **error)
{
    g_autoptr(GArray) calls = s3_calls_new();
    json_each (blob, blobs)
        add_call(bucket, calls, "DELETE", json_text(blob, "object"), NULL);
    return s3_run(bucket->s3, calls, error);
}

/* A page of the objects whose names begin with `start` and match `form`. */
static json_t *list_page(Bucket *bucket, const char *start, const char *form, char **last, GError **error)
{
    g_autofree char *given = g_steal_pointer(last);
    g_autofree char *after = g_uri_escape_string(given ? given : "", NULL, false);
    g_autofree char *prefix = g_uri_escape_string(bucket->prefix, NULL, false);
    g_autoptr(GArray) calls = s3_calls_new();
    g_array_append_vals(
        calls, &(S3Call){"GET", g_strdup_printf("?list-type=2&prefix=%s%s&start-after=%s", prefix, start, after)}, 1);
    if (!s3_run(bucket->s3, calls, error)) {
        if (g_array_index(calls, S3Call, 0).status == 403)
            g_prefix_error(error, "cannot list %s, which takes s3:ListBucket: ", bucket->url);
        return NULL;
    }
    const GString *reply = g_array_index(calls, S3Call, 0).reply;
    g_autoptr(GPtrArray) keys = xml_texts(reply, "Key");
    g_autoptr(GPtrArray) times = xml_texts(reply, "LastModified");
    json_t *rows = json_array();
    for (unsigned i = 0; i < MIN(keys->len, times->len); i++) {
        /* Other programs' objects, and other farms', may lie below the same prefix. */
        const char *key = keys->pdata[i],
                   *object = g_str_has_prefix(key, bucket->prefix) ? key + strlen(bucket->prefix) : "";
        g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(times->pdata[i], NULL);
        if (time && g_regex_match_simple(form, object, G_REGEX_DOLLAR_ENDONLY, 0))
            json_array_append_new(rows, json_pack("{ss sI}", "object", object, "written_at",
                                                  (json_int_t)g_date_time_to_unix(time) * G_USEC_PER_SEC));
    }
    g_autoptr(GPtrArray) truncated = xml_texts(reply, "IsTruncated");
    bool more = keys->len && truncated->len && g_str_equal(truncated->pdata[0], "true");
    *last = more ? g_strdup(keys->pdata[keys->len - 1]) : NULL;
    return rows;
}

json_t *bucket_list(Bucket *bucket, char **last, GError **error)
{
    json_t *rows = list_page(bucket, "", OBJECT_FORM, last, error);
    json_each (row, rows)
        json_object_set_new(row, "digest", json_stringn(json_text(row, "object"), DIGEST_LENGTH));
    return rows;
}

bool bucket_is_used(Bucket *bucket, bool *used, GError **error)
{
    g_autofree char *last = NULL;
    do {
        g_autoptr(json_t) rows = list_page(bucket, "", OBJECT_FORM "|" CARD_FORM, &last, error);
        if (!rows)
            return false;
        *used = json_array_size(rows) > 0;
    } while (last && !*used);
    return true;
}

static bool read_card(Bucket *bucket, const json_t *row, json_t *cards, GError **error)
{
    const char *object = json_text(row, "object");
    g_autoptr(GArray) calls = s3_calls_new();
    const S3Call *call = add_read(bucket, calls, object);
    if (!s3_run(bucket->s3, calls, error) || !check_denials(bucket, calls, error))
        return false;
    if (call->status != 200)
        return true;
    json_t *card = json_loadb(call->reply->str, call->reply->len, 0, NULL);
    json_object_set(card, "written_at", json_object_get(row, "written_at"));
    json_object_set_new(cards, object + strlen(CARD), card);
    return json_is_object(card) ||
           fail(error, FARM_ERROR_CORRUPT, "%s/%s is damaged; delete it, and start every farm that uses this prefix",
                bucket->url, object);
}

json_t *bucket_read_cards(Bucket *bucket, GError **error)
{
    g_autoptr(json_t) cards = json_object();
    g_autofree char *last = NULL;
    do {
        g_autoptr(json_t) rows = list_page(bucket, CARD, CARD_FORM, &last, error);
        if (!rows)
            return NULL;
        json_each (row, rows)
            if (!read_card(bucket, row, cards, error))
                return NULL;
    } while (last);
    return g_steal_pointer(&cards);
}

bool bucket_write_card(Bucket *bucket, const char *id, const json_t *card, GError **error)
{
    g_autofree char *object = g_strconcat(CARD, id, NULL);
    g_autofree char *text = card ? json_canonical(card) : NULL;
    g_autoptr(GString) reply = ask(bucket, card ? "PUT" : "DELETE", object, NULL, text, error);
    return reply;
}
