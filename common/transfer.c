#include "common/transfer.h"

#include "common/batch.h"
#include "common/bounds.h"
#include "common/fs.h"

#define MAX_BATCHED_BLOB (4 * MIB)
#define DOWNLOAD_ATTEMPTS 4

/* Most offers are never taken up, so adding to one does no more than note the source. */
struct Offer {
    GArray *sources;
    GStringChunk *paths;
};

typedef struct {
    Digest digest;
    int folder;
    const char *path;
    GBytes *contents;
} Source;

static void source_clear(void *source)
{
    g_bytes_unref(((Source *)source)->contents);
}

Offer *offer_new(void)
{
    Offer *offer = g_new(Offer, 1);
    *offer = (Offer){g_array_new(false, false, sizeof(Source)), g_string_chunk_new(16 * KIB)};
    g_array_set_clear_func(offer->sources, source_clear);
    return offer;
}

void offer_add_file(Offer *offer, const Digest *digest, int folder, const char *path)
{
    g_array_append_vals(offer->sources, &(Source){*digest, folder, g_string_chunk_insert(offer->paths, path)}, 1);
}

void offer_add_bytes(Offer *offer, const Digest *digest, GBytes *contents)
{
    g_array_append_vals(offer->sources, &(Source){*digest, .contents = g_bytes_ref(contents)}, 1);
}

void offer_free(Offer *offer)
{
    g_array_unref(offer->sources);
    g_string_chunk_free(offer->paths);
    g_free(offer);
}

static GHashTable *sources_by_digest(const Offer *offer)
{
    GHashTable *sources = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < offer->sources->len; i++) {
        Source *source = &g_array_index(offer->sources, Source, i);
        /* Bytes cannot change, as a file can. */
        if (source->contents || !g_hash_table_contains(sources, source->digest.hex))
            g_hash_table_insert(sources, source->digest.hex, source);
    }
    return sources;
}

typedef struct {
    Api *api;
    GString *batch;
    TransferCount count;
    GError *change; /* about the first file that is no longer as it was offered */
} Upload;

static void upload_clear(Upload *upload)
{
    g_string_free(upload->batch, true);
    g_clear_error(&upload->change);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Upload, upload_clear)

static bool send_batch(Upload *upload, GError **error)
{
    if (upload->batch->len == 0)
        return true;
    g_autoptr(GBytes) body = g_bytes_new_static(upload->batch->str, upload->batch->len);
    g_autoptr(GBytes) reply =
        api_call(upload->api, &(ApiCall){"POST", "/v1/blobs", BATCH_MEDIA_TYPE, .body = body}, error);
    g_string_truncate(upload->batch, 0);
    return reply;
}

/* `call` has only its body. */
static bool send_alone(Upload *upload, const Digest *digest, ApiCall call, GError **error)
{
    g_autofree char *target = g_strconcat("/v1/blobs/", digest->hex, NULL);
    call.method = "PUT";
    call.target = target;
    call.file_digest = digest;
    g_autoptr(GBytes) reply = api_call(upload->api, &call, error);
    return reply;
}

static bool send_bytes(Upload *upload, const Source *source, GBytes *contents, GError **error)
{
    int64_t size = (int64_t)g_bytes_get_size(contents);
    upload->count.blobs++;
    upload->count.bytes += size;
    if (size > MAX_BATCHED_BLOB)
        return send_alone(upload, &source->digest, (ApiCall){.body = contents}, error);
    batch_append_header(upload->batch, &source->digest, size);
    g_string_append_len(upload->batch, g_bytes_get_data(contents, NULL), size);
    return upload->batch->len < MAX_BATCH_SIZE / 2 || send_batch(upload, error);
}

/* The other files still go, so that the caller's next attempt is short, and leaves little time for more to change. */
static bool note_change(Upload *upload, const Source *source)
{
    if (!upload->change)
        fail(&upload->change, FARM_ERROR_CORRUPT, "'%s' changed while it was being uploaded", source->path);
    return true;
}

static bool send_large_file(Upload *upload, const Source *source, int fd, int64_t size, GError **error)
{
    Digest found;
    if (size > MAX_BLOB_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE, "'%s' is larger than the limit of 64 GiB for one file", source->path);
    if (!digest_of_fd(fd, source->path, &found, error))
        return false;
    if (!digest_equal(&found, &source->digest))
        return note_change(upload, source);
    upload->count.blobs++;
    upload->count.bytes += size;
    return send_alone(upload, &source->digest, (ApiCall){.file = fd, .file_size = size}, error);
}

static bool send_source(Upload *upload, const Source *source, GError **error)
{
    if (source->contents)
        return send_bytes(upload, source, source->contents, error);
    struct stat status;
    g_autoptr(GError) cause = NULL;
    auto_fd int fd = fs_open_file_inside(source->folder, source->path, &status, &cause);
    if (fd < 0) {
        bool is_replaced =
            error_is(cause, FARM_ERROR_INVALID) ||
            (fstatat(source->folder, source->path, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(status.st_mode));
        return is_replaced || error_is(cause, FARM_ERROR_NOT_FOUND) ? note_change(upload, source)
                                                                    : fail_with(error, &cause);
    }
    if (status.st_size > MAX_BATCHED_BLOB)
        return send_large_file(upload, source, fd, status.st_size, error);
    g_autoptr(GBytes) contents = fs_read_fd(fd, source->path, MAX_BATCHED_BLOB, &cause);
    if (!contents)
        return error_is(cause, FARM_ERROR_TOO_LARGE) ? note_change(upload, source) : fail_with(error, &cause);
    Digest found = digest_of(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents));
    return digest_equal(&found, &source->digest) ? send_bytes(upload, source, contents, error)
                                                 : note_change(upload, source);
}

json_t *transfer_request(Words digests, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(count, MAX_BATCH_BLOBS); i++)
        json_array_append_new(list, json_string(digests[i]));
    return json_pack("{so}", "digests", list);
}

bool transfer_upload(Api *api, const Offer *offer, TransferCount *count, GError **error)
{
    g_autoptr(GHashTable) sources = sources_by_digest(offer);
    /* In this order the farm goes through its index once, however many questions and batches there are. */
    g_autoptr(GPtrArray) digests = text_sorted_keys(sources);
    g_auto(Upload) upload = {api, g_string_new(NULL), count ? *count : (TransferCount){0}};
    for (unsigned done = 0; done < digests->len; done += MAX_BATCH_BLOBS) {
        g_autoptr(json_t) question = transfer_request((Words)digests->pdata + done, digests->len - done);
        g_autoptr(json_t) answer = api_json(api, "POST", "/v1/blobs/missing", question, error);
        if (!answer)
            return false;
        json_each (digest, json_object_get(answer, "missing")) {
            const Source *source =
                json_is_string(digest) ? g_hash_table_lookup(sources, json_string_value(digest)) : NULL;
            if (!source)
                return fail(error, FARM_ERROR_FORBIDDEN, "the farm asked for a blob that was not offered");
            if (!send_source(&upload, source, error))
                return false;
        }
        if (!send_batch(&upload, error))
            return false;
    }
    if (count)
        *count = upload.count;
    return !upload.change || fail_with(error, &upload.change);
}

static bool feed_reader(const void *data, size_t size, void *reader, GError **error)
{
    return batch_reader_feed(reader, data, size, error);
}

static bool fetch_batch(Api *api, Store *store, Words digests, size_t count, GError **error)
{
    g_autoptr(json_t) request = transfer_request(digests, count);
    g_autofree char *text = json_canonical(request);
    g_autoptr(GBytes) body = g_bytes_new_static(text, strlen(text));
    g_autoptr(BatchReader) reader = batch_reader_new(store);
    g_autoptr(GError) cause = NULL;
    ApiCall call = {"POST", "/v1/blobs/fetch", "application/json", body, .sink = feed_reader, .context = reader};
    g_autoptr(GBytes) reply = api_call(api, &call, &cause);
    if (reply)
        return batch_reader_finish(reader, error);

    /* Blobs come in the order asked. If the next one is damaged on the farm's disk, the farm drops it. */
    size_t next = batch_reader_stored(reader)->len;
    if (error_is(cause, FARM_ERROR_CORRUPT) && next < count) {
        g_autofree char *target = g_strdup_printf("/v1/blobs/%s/check", digests[next]);
        json_decref(api_json_waiting(api, "POST", target, NULL, 300, NULL));
    }
    return fail_with(error, &cause);
}

static GPtrArray *lacking(Store *store, const GPtrArray *digests)
{
    GPtrArray *wanted = g_ptr_array_new();
    for (unsigned i = 0; i < digests->len; i++) {
        Digest digest;
        if (!digest_parse(digests->pdata[i], &digest) || store_size(store, &digest) < 0)
            g_ptr_array_add(wanted, digests->pdata[i]);
    }
    return wanted;
}

bool transfer_download(Api *api, Store *store, const GPtrArray *digests, GError **error)
{
    for (int attempt = 0;; attempt++) {
        g_autoptr(GPtrArray) wanted = lacking(store, digests);
        if (wanted->len == 0)
            return true;
        if (attempt == DOWNLOAD_ATTEMPTS)
            return fail(error, FARM_ERROR_CORRUPT, "the farm did not send blob %s", (const char *)wanted->pdata[0]);
        g_autoptr(GError) cause = NULL;
        for (unsigned done = 0; done < wanted->len && !cause; done += MAX_BATCH_BLOBS)
            fetch_batch(api, store, (Words)wanted->pdata + done, wanted->len - done, &cause);
        if (cause && (!error_is(cause, FARM_ERROR_UNREACHABLE) || attempt + 1 == DOWNLOAD_ATTEMPTS))
            return fail_with(error, &cause);
    }
}
