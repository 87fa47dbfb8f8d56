/* This daemon's folder of blobs, where it holds copies of what is in the bucket.
 *
 * Any thread may call any function except copies_free(), outside a transaction.
 */
#pragma once

#include "server/db/db.h"
#include "server/store/bucket.h"

typedef struct Copies Copies;

/* Borrows the first three. The caller owns the result. */
Copies *copies_new(Db *db, Store *store, Bucket *bucket, const char *folder, int64_t max_size);
void copies_free(Copies *copies);

/* Brings the namespace's blobs into the folder, from the first on, until `enough` bytes have come. A blob that the
 * bucket has lost is forgotten, and that is FARM_ERROR_INCOMPLETE. Without a bucket `copies` is NULL, and all
 * are there. */
bool copies_fetch(Copies *copies, const char *namespace, Words digests, size_t count, int64_t enough, GError **error);

/* For a thread that must not wait: calls `first` at once, and `then` on another thread. After copies_close(), which
 * waits for those calls, it calls neither and returns false. */
bool copies_later(Copies *copies, void (*first)(void *data), void (*then)(void *data), void *data);
void copies_close(Copies *copies);

/* Counts bytes that were written to the folder. */
void copies_count(Copies *copies, int64_t bytes);
/* Drops the oldest copies where the folder is past its size, or the disk is `shortfall` bytes too full. */
void copies_trim(Copies *copies, int64_t shortfall);
