/* Blobs as one namespace sees them: those that it has uploaded, and that are still in the store or the bucket.
 *
 * What clients put in the CI cache is kept apart from the builds' blobs, as if in a namespace of its own. Each lookup
 * counts as a use, and keeps a build's blob from eviction for some seconds.
 * Any thread may call these, outside a transaction. Lists of digests hold hex strings.
 */
#pragma once

#include "common/content/digest_memo.h"
#include "common/content/tree.h"
#include "server/store/evictor.h"
#include "server/store/memory_budget.h"

#include "server/store/shares.h"

/* Where a farm's data lie. It is filled in before the daemon's threads start, and only read afterwards. */
typedef struct {
    Db *db;
    Store *store;
    Bucket *bucket; /* where it is set, the store holds only copies */
    /* A daemon that serves has these too. */
    Copies *copies;   /* with a bucket */
    DigestMemo *memo; /* of the store's files */
    Evictor *evictor;
    MemoryBudget *budget;
} Storage;

/* Frees the parts that it has. */
void storage_clear(Storage *storage);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Storage, storage_clear)

/* The name under which a namespace's CI cache keeps its blobs. The caller owns it. */
char *storage_cache_of(const char *namespace);

/* Grants the namespace blobs that it has just put in the store, and makes room for more. They count against `scope`,
 * which may be BUILDS_SCOPE. Fails with FARM_ERROR_UNREACHABLE where one was evicted before it was on record. */
bool storage_grant(const Storage *storage, const char *namespace, const char *scope, const GPtrArray *digests,
                   GError **error);

/* The same. For one blob, what `also` writes shares its transaction; that may be NULL. */
bool storage_grant_with(const Storage *storage, const char *namespace, const char *scope, Words digests, size_t count,
                        DbWrite *also, void *context, GError **error);

/* Sets `*size`, to -1 where the namespace lacks the blob. */
bool storage_size(const Storage *storage, const char *namespace, const Digest *digest, int64_t *size, GError **error);

/* Makes blobs that the namespace has readable in the store. Without a bucket they always are. */
bool storage_fetch(const Storage *storage, const char *namespace, Words digests, size_t count, GError **error);
/* For a request's handler: fetches one, and reads it as store_read() does. */
GBytes *storage_read(const Storage *storage, const char *namespace, const Digest *digest, int64_t limit,
                     GError **error);

/* Opens a blob for reading, once its file is known to have that digest: a damaged one is dropped. Fails with
 * FARM_ERROR_NOT_FOUND and returns -1 where the namespace lacks it. A file is read again only after it has changed. */
int storage_open(const Storage *storage, const char *namespace, const Digest *digest, int64_t *size, GError **error);

/* Those of `digests` that the namespace lacks, as a text list that the caller owns. A `scope` that will rely on
 * the others, and so not upload them, comes to hold them too; a reader gives NULL. */
GPtrArray *storage_missing(const Storage *storage, const char *namespace, const char *scope, const GPtrArray *digests,
                           GError **error);

/* These fail with FARM_ERROR_INCOMPLETE unless the namespace has every blob. The caller owns the listing. */
bool storage_require(const Storage *storage, const char *namespace, const GPtrArray *digests, GError **error);
GPtrArray *storage_list_tree(const Storage *storage, const char *namespace, const Digest *root, GError **error);
