/* Keeps the blobs within --max-size and above the floor of free space. The parties that hold more than their share
 * (see shares.h) give up what they have least recently used.
 *
 * Readers never wait for it. Any thread may call any function except evictor_free(), outside a transaction.
 */
#pragma once

#include "server/store/copies.h"

typedef struct Evictor Evictor;

/* `min_free` may be -1, for the default. Borrows the first three; `copies` is NULL without a bucket. The caller
 * owns the result. */
Evictor *evictor_new(Db *db, Store *store, Copies *copies, const char *folder, int64_t max_size, int64_t min_free);
void evictor_free(Evictor *evictor);

/* Counts `bytes` of new blobs, and makes room before it returns. So writers cannot outrun it. */
bool evictor_make_room(Evictor *evictor, int64_t bytes, GError **error);

/* Counts bytes of an upload under way against its party. Once the request has ended, call it with minus their sum. */
void evictor_count_arriving(Evictor *evictor, const char *party, int64_t bytes);

/* Once a second: counts what other daemons have added, saves uses, and makes room. */
bool evictor_tend(Evictor *evictor, GError **error);

/* Notes a use without waiting for the database. It counts in this daemon at once, and in others within a second.
 * False where too many are waiting. */
bool evictor_note_use(Evictor *evictor, const char *namespace, const Digest *digest);

/* Fails with FARM_ERROR_TOO_LARGE for a blob that the store could never hold. */
bool evictor_admits(const Evictor *evictor, int64_t size, GError **error);
int64_t evictor_max_size(const Evictor *evictor);

/* Keeps blobs while they are being sent. `digests` is a text list; each `step` of 1 needs one of -1. */
void evictor_pin(Evictor *evictor, const GPtrArray *digests, int step);
