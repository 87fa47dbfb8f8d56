/* The records and outputs that this machine keeps, within ACCELFARM_CACHE_SIZE.
 *
 * Any number of processes share it without locks: files appear by rename and are checked when read, and one that has
 * been removed meanwhile is only a miss.
 */
#pragma once

#include "common/observe/record.h"

typedef struct LocalCache LocalCache;

/* Unless it `keeps`, it only holds blobs until it is freed. The caller owns the result. */
LocalCache *local_cache_open(const char *folder, bool keeps, GError **error);
void local_cache_free(LocalCache *cache);

Store *local_cache_store(const LocalCache *cache);

/* Records are found only under the epoch that they were kept in; see purges.h. */
void local_cache_set_epoch(LocalCache *cache, Digest epoch);

/* The digests of a command's records, newest first, as a text list that the caller owns. */
GPtrArray *local_cache_find(const LocalCache *cache, const Digest *key);
void local_cache_keep(LocalCache *cache, const Digest *key, const Digest *record);

/* The newest of those, under a key that may stand for anything. */
bool local_cache_recall(const LocalCache *cache, const Digest *key, Digest *newest);
bool local_cache_keeps(const LocalCache *cache);

/* These put a blob in the store, and count it. The caller owns the record, which is NULL on failure. */
bool local_cache_put(LocalCache *cache, GBytes *contents, Digest *digest);
Record *local_cache_make_record(LocalCache *cache, const UnitCommand *command, const UnitResult *result, GArray *seen);

/* Counts blobs that have arrived in the store, so that local_cache_free() makes room if need be. */
void local_cache_grew(LocalCache *cache, const GPtrArray *digests);

/* A private folder to use where the user's cannot be: the first, the second and so on, until NULL. The caller owns it.
 */
char *local_cache_stand_in(unsigned number);
