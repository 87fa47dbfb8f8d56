/* Moves blobs to and from a farm: only those that the other side lacks, and small ones in batches. */
#pragma once

#include "common/content/store.h"
#include "common/net/api.h"

/* Where the blobs that the farm may ask for can be read. One thread at a time may use it. */
typedef struct Upload Upload;

Upload *upload_new(void);
/* Borrows `folder`, and reads `path` inside it only if the farm asks. */
void upload_add_file(Upload *upload, const Digest *digest, int folder, const char *path);
void upload_add_bytes(Upload *upload, const Digest *digest, GBytes *contents);
void upload_free(Upload *upload);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Upload, upload_free)

typedef struct {
    int64_t blobs;
    int64_t bytes;
} TransferCount;

/* Adds what was sent to `count`, if given. A file that is gone or no longer has its digest is FARM_ERROR_CORRUPT, once
 * the others have been sent. */
bool transfer_upload(Api *api, const Upload *upload, TransferCount *count, GError **error);

/* The same for blobs that a request needs. A few small ones are not sent, but added to `batch`, to go with that
 * request. The farm is taken to have those among the keys of `known`, which may be NULL, if that spares asking it. */
bool transfer_enclose(Api *api, const Upload *upload, GHashTable *known, GString *batch, GError **error);

/* Afterwards `store` holds each of `digests`, which are hex strings. */
bool transfer_download(Api *api, Store *store, const GPtrArray *digests, GError **error);
/* Those that it would fetch. The caller owns the array, which borrows them. */
GPtrArray *transfer_lacking(Store *store, const GPtrArray *digests);

/* Those values of `offered`, a table by digest, that the farm lacks. `route` is asked in as many requests as that
 * takes, each with the members of `more`, which may be NULL. The caller owns the array. */
GPtrArray *transfer_find_missing(Api *api, const char *route, GHashTable *offered, json_t *more, GError **error);
