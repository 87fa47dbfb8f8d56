/* Moves blobs to and from a farm: only those that the other side lacks, and small ones in batches. */
#pragma once

#include "common/api.h"
#include "common/store.h"

/* Where the blobs on offer can be read. One thread at a time may use it. */
typedef struct Offer Offer;

Offer *offer_new(void);
/* Borrows `folder`, and reads `path` inside it only if the farm asks. */
void offer_add_file(Offer *offer, const Digest *digest, int folder, const char *path);
void offer_add_bytes(Offer *offer, const Digest *digest, GBytes *contents);
void offer_free(Offer *offer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Offer, offer_free)

typedef struct {
    int64_t blobs;
    int64_t bytes;
} TransferCount;

/* Adds what was sent to `count`, if given. A file that is gone or no longer has its digest is FARM_ERROR_CORRUPT, once
 * the others have been sent. */
bool transfer_upload(Api *api, const Offer *offer, TransferCount *count, GError **error);

/* Afterwards `store` holds each of `digests`, which are hex strings. */
bool transfer_download(Api *api, Store *store, const GPtrArray *digests, GError **error);

/* The body that asks about `digests`, or as many of the first ones as a request may name. The caller owns it. */
json_t *transfer_request(Words digests, size_t count);
