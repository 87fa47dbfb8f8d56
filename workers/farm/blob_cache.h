/* The blobs that a worker keeps between builds, within --cache-size. Any thread may call any function except
 * blob_cache_free(). */
#pragma once

#include "common/content/store.h"
#include "common/net/api.h"

typedef struct BlobCache BlobCache;

/* Borrows `store`, which lies in `folder`. The caller owns the result. */
BlobCache *blob_cache_new(Store *store, const char *folder, int64_t size);
void blob_cache_free(BlobCache *cache);

/* While a hold lasts, nothing is removed. Room is made when the last one ends, and a new one may have to wait
 * for that. So whoever has one must not wait for other work. */
typedef BlobCache BlobHold;
BlobHold *blob_cache_hold(BlobCache *cache);
void blob_cache_release(BlobHold *hold);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BlobHold, blob_cache_release)

/* Under a hold: downloads those of `digests` that the store lacks. */
bool blob_cache_fetch(BlobCache *cache, Api *api, const GPtrArray *digests, GError **error);

/* Makes a call whose answer is a line of JSON with blobs after it, and gives the line. The caller owns it. */
json_t *blob_cache_receive(BlobCache *cache, Api *api, const ApiCall *call, GError **error);
