/* Blobs as one namespace sees them: those that it has uploaded, and that are still on disk.
 *
 * Any thread may call these, outside a transaction. Lists of digests hold hex strings.
 */
#pragma once

#include "common/tree.h"
#include "server/farm.h"

/* Grants the namespace blobs that it has just put in the store. */
bool storage_grant(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error);

/* Sets `*size`, to -1 where the namespace lacks the blob. */
bool storage_size(const Farm *farm, const char *namespace, const Digest *digest, int64_t *size, GError **error);

/* Those of `digests` that the namespace lacks, as a text list that the caller owns. */
GPtrArray *storage_missing(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error);

/* These fail with FARM_ERROR_INCOMPLETE unless the namespace has every blob. The caller owns the listing. */
bool storage_require(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error);
GPtrArray *storage_list_tree(const Farm *farm, const char *namespace, const Digest *root, GError **error);
