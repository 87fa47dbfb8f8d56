#include "workers/farm/blob_cache.h"

#include "common/base/bounds.h"
#include "common/content/trim.h"
#include "common/net/reply.h"
#include "common/net/transfer.h"

#include <stdatomic.h>

#define MAX_DOWNLOADS 3

struct BlobCache {
    Store *store;
    char *folder;
    int64_t size;
    _Atomic int64_t used;
    GRWLock trimming;
};

BlobCache *blob_cache_new(Store *store, const char *folder, int64_t size)
{
    BlobCache *cache = g_new(BlobCache, 1);
    /* Taking it to be full has it measured after the first build, and not before the worker is ready. */
    *cache = (BlobCache){store, g_strdup(folder), size, size + 1};
    g_rw_lock_init(&cache->trimming);
    return cache;
}

void blob_cache_free(BlobCache *cache)
{
    g_rw_lock_clear(&cache->trimming);
    g_free(cache->folder);
    g_free(cache);
}

static void trim_and_unlock(BlobCache *cache)
{
    if (cache->used > cache->size)
        cache->used = trim_folders(WORDS(cache->folder), cache->size / 5 * 4);
    g_rw_lock_writer_unlock(&cache->trimming);
}

BlobHold *blob_cache_hold(BlobCache *cache)
{
    /* On a busy worker the holds never all end by themselves, so new ones have to wait. */
    if (cache->used > cache->size / 2 * 3) {
        g_rw_lock_writer_lock(&cache->trimming);
        trim_and_unlock(cache);
    }
    g_rw_lock_reader_lock(&cache->trimming);
    return cache;
}

void blob_cache_release(BlobHold *hold)
{
    g_rw_lock_reader_unlock(&hold->trimming);
    if (hold->used > hold->size && g_rw_lock_writer_trylock(&hold->trimming))
        trim_and_unlock(hold);
}

static void blob_cache_count(BlobCache *cache, const GPtrArray *digests)
{
    Digest digest;
    for (unsigned i = 0; i < digests->len; i++)
        if (digest_parse(digests->pdata[i], &digest))
            cache->used += store_size(cache->store, &digest) + 4 * KIB;
}

static bool fetch_lacking(BlobCache *cache, Api *api, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) lacking = g_ptr_array_new();
    Digest digest;
    for (unsigned i = 0; i < digests->len; i++)
        if (!digest_parse(digests->pdata[i], &digest) || !store_touch(cache->store, &digest))
            g_ptr_array_add(lacking, digests->pdata[i]);
    bool whole = transfer_download(api, cache->store, lacking, error);
    blob_cache_count(cache, lacking);
    return whole;
}

/* A download that breaks off is taken up where it stopped. The next one waits for the farm to come back. */
bool blob_cache_fetch(BlobCache *cache, Api *api, const GPtrArray *digests, GError **error)
{
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        if (fetch_lacking(cache, api, digests, &cause))
            return true;
        if (attempt == MAX_DOWNLOADS || !error_is(cause, FARM_ERROR_UNREACHABLE))
            return fail_with(error, &cause);
    }
}

json_t *blob_cache_receive(BlobCache *cache, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(GPtrArray) stored = text_list_new();
    json_t *line = reply_receive_json(api, call, cache->store, stored, error);
    blob_cache_count(cache, stored);
    return line;
}
