#include "common/net/transfer.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/parallel_for.h"
#include "common/content/batch.h"

#include <stdatomic.h>

#define MAX_BATCHED_BLOB (4 * MIB)
#define DOWNLOAD_ATTEMPTS 4
/* Many blobs go in slices, over several connections, so that neither side waits for one file at a time. */
#define CONNECTIONS 4
#define SLICE 2000
/* Sending this much in vain takes no longer than asking whether it is needed. */
#define MAX_ENCLOSED (256 * KIB)

/* The farm asks for few of the blobs, so adding one does no more than note the source. */
struct Upload {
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

Upload *upload_new(void)
{
    Upload *upload = g_new(Upload, 1);
    *upload = (Upload){g_array_new(false, false, sizeof(Source)), g_string_chunk_new(16 * KIB)};
    g_array_set_clear_func(upload->sources, source_clear);
    return upload;
}

void upload_add_file(Upload *upload, const Digest *digest, int folder, const char *path)
{
    g_array_append_vals(upload->sources, &(Source){*digest, folder, g_string_chunk_insert(upload->paths, path)}, 1);
}

void upload_add_bytes(Upload *upload, const Digest *digest, GBytes *contents)
{
    g_array_append_vals(upload->sources, &(Source){*digest, .contents = g_bytes_ref(contents)}, 1);
}

void upload_free(Upload *upload)
{
    g_array_unref(upload->sources);
    g_string_chunk_free(upload->paths);
    g_free(upload);
}

static GHashTable *sources_by_digest(const Upload *upload)
{
    GHashTable *sources = g_hash_table_new(g_str_hash, g_str_equal);
    array_each (Source, source, upload->sources) {
        /* Bytes cannot change, as a file can. */
        if (source->contents || !g_hash_table_contains(sources, source->digest.hex))
            g_hash_table_insert(sources, source->digest.hex, source);
    }
    return sources;
}

typedef struct {
    Api *api;
    GString *batch;
    unsigned batched;
    TransferCount count;
    GError **change; /* about the first file that is no longer as it was offered */
} Sender;

static bool send_batch(Sender *sender, GError **error)
{
    if (sender->batch->len == 0)
        return true;
    g_autoptr(GBytes) body = g_bytes_new_static(sender->batch->str, sender->batch->len);
    g_autoptr(GBytes) reply =
        api_call(sender->api, &(ApiCall){"POST", "/v1/blobs", BATCH_MEDIA_TYPE, .body = body}, error);
    g_string_truncate(sender->batch, 0);
    sender->batched = 0;
    return reply;
}

/* `call` has only its body. */
static bool send_alone(Sender *sender, const Digest *digest, ApiCall call, GError **error)
{
    g_autofree char *target = g_strconcat("/v1/blobs/", digest->hex, NULL);
    call.method = "PUT";
    call.target = target;
    call.file_digest = digest;
    g_autoptr(GBytes) reply = api_call(sender->api, &call, error);
    return reply;
}

static bool send_bytes(Sender *sender, const Source *source, GBytes *contents, GError **error)
{
    int64_t size = (int64_t)g_bytes_get_size(contents);
    sender->count.blobs++;
    sender->count.bytes += size;
    if (size > MAX_BATCHED_BLOB)
        return send_alone(sender, &source->digest, (ApiCall){.body = contents}, error);
    batch_append_header(sender->batch, &source->digest, size);
    g_string_append_len(sender->batch, g_bytes_get_data(contents, NULL), size);
    return (++sender->batched < MAX_BATCH_BLOBS && sender->batch->len < MAX_BATCH_SIZE / 2) ||
           send_batch(sender, error);
}

/* The other files still go, so that the caller's next attempt is short, and leaves little time for more to change. */
static bool note_change(Sender *sender, const Source *source)
{
    if (!*sender->change)
        fail(sender->change, FARM_ERROR_CORRUPT, "'%s' changed while it was being uploaded", source->path);
    return true;
}

static bool send_large_file(Sender *sender, const Source *source, int fd, int64_t size, GError **error)
{
    Digest found;
    if (size > MAX_BLOB_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE, "'%s' is larger than the limit of 64 GiB for one file", source->path);
    if (!digest_of_fd(fd, source->path, &found, error))
        return false;
    if (!digest_equal(&found, &source->digest))
        return note_change(sender, source);
    sender->count.blobs++;
    sender->count.bytes += size;
    return send_alone(sender, &source->digest, (ApiCall){.file = fd, .file_size = size}, error);
}

static bool send_source(Sender *sender, const Source *source, GError **error)
{
    if (source->contents)
        return send_bytes(sender, source, source->contents, error);
    struct stat status;
    g_autoptr(GError) cause = NULL;
    auto_fd int fd = fs_open_file_inside(source->folder, source->path, &status, &cause);
    if (fd < 0) {
        bool is_replaced =
            error_is(cause, FARM_ERROR_INVALID) ||
            (fstatat(source->folder, source->path, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(status.st_mode));
        return is_replaced || error_is(cause, FARM_ERROR_NOT_FOUND) ? note_change(sender, source)
                                                                    : fail_with(error, &cause);
    }
    if (status.st_size > MAX_BATCHED_BLOB)
        return send_large_file(sender, source, fd, status.st_size, error);
    g_autoptr(GBytes) contents = fs_read_fd(fd, source->path, MAX_BATCHED_BLOB, &cause);
    if (!contents)
        return error_is(cause, FARM_ERROR_TOO_LARGE) ? note_change(sender, source) : fail_with(error, &cause);
    Digest found = digest_of(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents));
    return digest_equal(&found, &source->digest) ? send_bytes(sender, source, contents, error)
                                                 : note_change(sender, source);
}

/* Names as many of the first `digests` as a request may. */
static json_t *describe_digests(Words digests, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(count, MAX_BATCH_BLOBS); i++)
        json_array_append_new(list, json_string(digests[i]));
    return json_pack("{so}", "digests", list);
}

GPtrArray *transfer_find_missing(Api *api, const char *route, GHashTable *offered, json_t *more, GError **error)
{
    /* In this order the farm goes through its index once, however many questions and batches there are. */
    g_autoptr(GPtrArray) digests = text_sorted_keys(offered);
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    for (unsigned done = 0; done < digests->len; done += MAX_BATCH_BLOBS) {
        g_autoptr(json_t) question = describe_digests((Words)digests->pdata + done, digests->len - done);
        json_object_update(question, more);
        g_autoptr(json_t) answer = api_json(api, "POST", route, question, error);
        if (!answer)
            return NULL;
        json_each (digest, json_object_get(answer, "missing")) {
            void *value = json_is_string(digest) ? g_hash_table_lookup(offered, json_string_value(digest)) : NULL;
            if (!value)
                return fail_null(error, FARM_ERROR_FORBIDDEN, "the farm asked for a blob that was not offered");
            g_ptr_array_add(missing, value);
        }
    }
    return g_steal_pointer(&missing);
}

/* It leaves the last batch unsent. */
static bool send_range(Sender *sender, const GPtrArray *sources, unsigned from, unsigned count, GError **error)
{
    for (unsigned i = from; i < MIN(from + count, sources->len); i++)
        if (!send_source(sender, sources->pdata[i], error))
            return false;
    return true;
}

static unsigned count_slices(const GPtrArray *items)
{
    return (items->len + SLICE - 1) / SLICE;
}

/* What the threads of a transfer share. The first slice has the caller's connection. */
typedef struct {
    Api *api;
    const GPtrArray *items;
    Store *store;
    _Atomic int64_t blobs, bytes;
    GError *_Atomic change;
} Transfer;

static bool upload_slice(unsigned index, void *context, GError **error)
{
    Transfer *transfer = context;
    g_autoptr(Api) own = index > 0 ? api_clone(transfer->api) : NULL;
    g_autoptr(GString) batch = g_string_new(NULL);
    g_autoptr(GError) change = NULL;
    Sender sender = {own ? own : transfer->api, batch, .change = &change};
    bool sent = send_range(&sender, transfer->items, index * SLICE, SLICE, error) && send_batch(&sender, error);
    transfer->blobs += sender.count.blobs;
    transfer->bytes += sender.count.bytes;
    if (change)
        change = atomic_exchange(&transfer->change, change);
    return sent;
}

bool transfer_upload(Api *api, const Upload *upload, TransferCount *count, GError **error)
{
    g_autoptr(GHashTable) sources = sources_by_digest(upload);
    g_autoptr(GPtrArray) missing = transfer_find_missing(api, "/v1/blobs/missing", sources, NULL, error);
    Transfer transfer = {api, missing};
    bool sent = missing && parallel_for(count_slices(missing), CONNECTIONS, upload_slice, &transfer, error);
    g_autoptr(GError) change = transfer.change;
    if (sent && count)
        *count = (TransferCount){count->blobs + transfer.blobs, count->bytes + transfer.bytes};
    return sent && (!change || fail_with(error, &change));
}

/* Those that are not known, or NULL if they are too much to send unasked. */
static GPtrArray *choose_unasked(GHashTable *sources, GHashTable *known)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    int64_t size = 0;
    map_each (digest, value, sources) {
        const Source *source = value;
        struct stat status = {.st_size = source->contents ? (off_t)g_bytes_get_size(source->contents) : 0};
        if (known && g_hash_table_contains(known, digest))
            continue;
        if (!source->contents)
            fstatat(source->folder, source->path, &status, AT_SYMLINK_NOFOLLOW);
        size += store_footprint(status.st_size);
        if (size > MAX_ENCLOSED)
            return NULL;
        g_ptr_array_add(chosen, value);
    }
    return g_steal_pointer(&chosen);
}

bool transfer_enclose(Api *api, const Upload *upload, GHashTable *known, GString *batch, GError **error)
{
    g_autoptr(GHashTable) sources = sources_by_digest(upload);
    g_autoptr(GPtrArray) wanted = choose_unasked(sources, known);
    wanted = wanted ? wanted : transfer_find_missing(api, "/v1/blobs/missing", sources, NULL, error);
    g_autoptr(GError) change = NULL;
    Sender sender = {api, batch, .change = &change};
    return wanted && send_range(&sender, wanted, 0, wanted->len, error) &&
           ((!change && (int64_t)batch->len <= MAX_ENCLOSED) || send_batch(&sender, error)) &&
           (!change || fail_with(error, &change));
}

static bool feed_reader(const void *data, size_t size, void *reader, GError **error)
{
    return batch_reader_feed(reader, data, size, error);
}

static bool download_slice(unsigned index, void *context, GError **error)
{
    const Transfer *transfer = context;
    g_autoptr(Api) own = index > 0 ? api_clone(transfer->api) : NULL;
    Api *api = own ? own : transfer->api;
    size_t from = (size_t)index * SLICE, count = MIN(transfer->items->len - from, SLICE);
    Words digests = (Words)transfer->items->pdata + from;
    g_autoptr(json_t) request = describe_digests(digests, count);
    g_autofree char *text = json_canonical(request);
    g_autoptr(GBytes) body = g_bytes_new_static(text, strlen(text));
    g_autoptr(BatchReader) reader = batch_reader_new(transfer->store);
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

GPtrArray *transfer_lacking(Store *store, const GPtrArray *digests)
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
        g_autoptr(GPtrArray) wanted = transfer_lacking(store, digests);
        if (wanted->len == 0)
            return true;
        if (attempt == DOWNLOAD_ATTEMPTS)
            return fail(error, FARM_ERROR_CORRUPT, "the farm did not send blob %s", (const char *)wanted->pdata[0]);
        g_autoptr(GError) cause = NULL;
        parallel_for(count_slices(wanted), CONNECTIONS, download_slice, &(Transfer){api, wanted, store}, &cause);
        if (cause && (!error_is(cause, FARM_ERROR_UNREACHABLE) || attempt + 1 == DOWNLOAD_ATTEMPTS))
            return fail_with(error, &cause);
    }
}
