#include "client/cache/save.h"

#include "client/cache/save_plan.h"
#include "common/base/parallel_for.h"
#include "common/net/compression_choice.h"
#include "common/net/transfer.h"
#include "common/net/zstd_stream.h"

#include <unistd.h>

#define BATCH_SIZE (4 * MIB)
/* While one waits for the farm, others read and compress. */
#define SENDERS 3
#define ATTEMPTS 3
#define PATIENCE_SECONDS 60

typedef struct {
    const Config *config;
    Api *api;
    const Root *root;
    SavePlan *plan;

    /* The senders share these. */
    GMutex *lock;
    GQueue *unsent;      /* of Piece */
    GHashTable *changed; /* the paths of pieces that are no longer where they were */
    _Atomic int64_t uploaded;
} Save;

/* The farm checks each digest. So `check` is only for finding out which file it was that changed. */
static bool read_piece(const Save *save, const Piece *piece, bool check, GString *batch)
{
    if (!piece->path)
        return g_string_append_len(batch, save->plan->index->str, (gssize)piece->size);
    auto_fd int fd = root_open_file(save->root, piece->path, &(struct stat){0}, NULL);
    size_t start = batch->len;
    char *data = g_string_set_size(batch, start + piece->size)->str + start;
    return fd >= 0 && pread(fd, data, piece->size, piece->offset) == (ssize_t)piece->size &&
           (!check || g_str_equal(digest_of(data, piece->size).hex, piece->digest.hex));
}

static void fill_batch(Save *save, const GPtrArray *pieces, bool check, GString *batch)
{
    g_string_truncate(batch, 0);
    list_each (const Piece, piece, pieces) {
        size_t start = batch->len;
        batch_append_header(batch, &piece->digest, (int64_t)piece->size);
        if (read_piece(save, piece, check, batch))
            continue;
        g_string_truncate(batch, start);
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(save->lock);
        g_hash_table_add(save->changed, (char *)piece->path);
    }
}

/* False once there is nothing more to send. */
static bool take_pieces(Save *save, GPtrArray *pieces)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(save->lock);
    g_ptr_array_set_size(pieces, 0);
    for (size_t size = 0; save->unsent->length > 0 && size < BATCH_SIZE && pieces->len < MAX_BATCH_BLOBS;) {
        Piece *piece = g_queue_pop_head(save->unsent);
        g_ptr_array_add(pieces, piece);
        size += piece->size;
    }
    return pieces->len > 0;
}

static bool post_batch(Save *save, Api *api, const GString *batch, bool is_compressed, GError **error)
{
    g_autoptr(GBytes) body = g_bytes_new_static(batch->str, batch->len);
    ApiCall call = {"POST", "/v1/cache/chunks", BATCH_MEDIA_TYPE, body,
                    .headers = is_compressed ? WORDS("Content-Encoding: zstd") : NULL};
    g_autoptr(GBytes) reply = api_call(api, &call, error);
    save->uploaded += (int64_t)batch->len;
    return reply;
}

static bool send_batches(Save *save, Api *api, GError **error)
{
    g_autoptr(Compressor) compressor = compressor_new();
    g_autoptr(GString) batch = g_string_new(NULL);
    g_autoptr(GString) compressed = g_string_new(NULL);
    g_autoptr(GPtrArray) pieces = g_ptr_array_new();
    CompressionChoice choice = {2 * BATCH_SIZE};
    while (take_pieces(save, pieces)) {
        int64_t from = g_get_monotonic_time();
        fill_batch(save, pieces, false, batch);
        if (!choice.plain)
            compressor_add(compressor, batch->str, batch->len, true, g_string_truncate(compressed, 0));
        int64_t busy = g_get_monotonic_time() - from;
        bool pays = !choice.plain && compressed->len < batch->len - batch->len / 32;
        g_autoptr(GError) cause = NULL;
        if (post_batch(save, api, pays ? compressed : batch, pays, &cause)) {
            compression_choice_note(&choice, (int64_t)batch->len, from, busy, g_get_monotonic_time());
            continue;
        }
        if (!error_is(cause, FARM_ERROR_CORRUPT))
            return fail_with(error, &cause);
        fill_batch(save, pieces, true, batch);
        if (!post_batch(save, api, batch, false, error))
            return false;
    }
    return true;
}

static bool run_sender(unsigned number, void *context, GError **error)
{
    Save *save = context;
    g_autoptr(Api) own = number > 0 ? api_new(save->config, NULL) : NULL;
    Api *api = own ? own : save->api;
    /* A farm that has just answered is worth a longer wait than one that may be down for good. */
    api_set_patience(api, PATIENCE_SECONDS);
    bool sent = send_batches(save, api, error);
    /* After a failure, the other senders stop too. */
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(save->lock);
    g_queue_clear(save->unsent);
    return sent;
}

/* Pieces go in the index's order, in which they compress best. */
static bool upload(Save *save, GError **error)
{
    g_autoptr(json_t) more = json_pack("{sI}", "size", (json_int_t)save->plan->footprint);
    g_autoptr(GPtrArray) missing =
        transfer_find_missing(save->api, "/v1/cache/chunks/missing", save->plan->by_digest, more, error);
    if (!missing)
        return false;
    list_each (Piece, piece, missing)
        piece->is_missing = true;
    size_t size = 0;
    list_each (Piece, piece, save->plan->pieces) {
        if (!piece->is_missing)
            continue;
        piece->is_missing = false;
        g_queue_push_tail(save->unsent, piece);
        size += piece->size;
    }
    return parallel_for((unsigned)MIN(size / BATCH_SIZE + 1, SENDERS), SENDERS, run_sender, save, error);
}

static json_t *upload_and_commit(Save *save, const char *key, GError **error)
{
    for (;;) {
        g_hash_table_remove_all(save->changed);
        if (!upload(save, error))
            return NULL;
        if (g_hash_table_size(save->changed) == 0)
            break;
        if (!save_plan_refresh(save->plan, save->changed, error))
            return NULL;
    }
    g_autoptr(json_t) entry = json_pack("{ss ss}", "key", key, "listing", save->plan->digest.hex);
    return api_json_waiting(save->api, "POST", "/v1/cache/entries", entry, 300, error);
}

json_t *save_entry(const Config *config, Api *api, DigestMemo *memo, const char *key, const Root *root, Words paths,
                   GError **error)
{
    g_autoptr(SavePlan) plan = save_plan_take(root, paths, memo, error);
    if (!plan)
        return NULL;
    g_autoptr(GQueue) unsent = g_queue_new();
    g_autoptr(GHashTable) changed = g_hash_table_new(NULL, NULL);
    g_auto(GMutex) lock;
    g_mutex_init(&lock);
    Save save = {config, api, root, plan, &lock, unsent, changed};

    /* A busy farm may evict a chunk between its upload and the commit. */
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(json_t) saved = upload_and_commit(&save, key, &cause);
        if (saved)
            return json_pack("{ss ss sI sI sI}", "key", key, "scope", json_text_or(saved, "scope", ""), "files",
                             (json_int_t)plan->files, "size", (json_int_t)plan->size, "uploaded",
                             (json_int_t)save.uploaded);
        if (!error_is(cause, FARM_ERROR_INCOMPLETE))
            return fail_with_null(error, &cause);
        if (attempt == ATTEMPTS)
            return fail_null(error, FARM_ERROR_INCOMPLETE,
                             "the farm evicts '%s' faster than it arrives; raise its --max-size", key);
    }
}
