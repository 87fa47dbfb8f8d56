/* Counters that all of a user's launchers share, in the cache folder. A counter that cannot be written is dropped. */
#pragma once

#include "common/base/json.h"

#define STATS_CACHE_BYTES "cache_bytes"

/* Gives the counter's new value. */
int64_t stats_add(const char *folder, const char *counter, int64_t amount);
/* Adds each member of `amounts` to the counter of its name. */
void stats_add_all(const char *folder, const json_t *amounts);

/* All counters, which the caller owns. With `zero`, all but the cache's size start again. */
json_t *stats_read(const char *folder, bool zero);
