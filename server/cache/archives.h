/* The entries of `accelfarm cache`: a listing under a key, and the chunks that it names.
 *
 * A scope can name only chunks that it has uploaded or may already read, so a digest alone grants nothing.
 * Any thread may call these, outside a transaction. Lists of digests are text lists. The caller owns each result.
 */
#pragma once

#include "server/db/cache.h"
#include "server/farm.h"

/* Grants the user's scope blobs that it has just put in the store. */
bool archives_receive(const Farm *farm, const CacheUser *user, const GPtrArray *digests, GError **error);

/* Those of `digests` that the user must upload before it can name them. */
GPtrArray *archives_missing(const Farm *farm, const CacheUser *user, const GPtrArray *digests, GError **error);

/* Fails with FARM_ERROR_INCOMPLETE while the listing or one of its chunks is missing. */
bool archives_commit(const Farm *farm, const CacheUser *user, const char *key, const Digest *listing, GError **error);

/* The row of the first archive that is whole, among those that cache_archives() gives; or JSON null. */
json_t *archives_find(const Farm *farm, const CacheUser *user, const char *prefix, bool exact, GError **error);

/* The blobs to send: those of the archive_index_chunks() for which `wanted` has a 1, or without `wanted` the listing
 * itself. Fails with FARM_ERROR_NOT_FOUND if one has been evicted, or no archive that the user may read has this
 * listing. */
GPtrArray *archives_blobs(const Farm *farm, const CacheUser *user, const Digest *listing, const char *wanted,
                          GError **error);
