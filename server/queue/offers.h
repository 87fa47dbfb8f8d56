/* What the workers offer, for submissions. Summing that up takes time for each worker, so a burst shares one answer: a
 * change through this daemon shows at once, and any other a moment later. Any thread may call this. */
#pragma once

#include "server/db/lookup_cache.h"
#include "server/db/workers.h"

/* As workers_distinct_offers(), now. The caller owns the list, and must not change the offers. */
GPtrArray *offers_find(Db *db, LookupCache *lookups, const char *namespace, const char *selector, GError **error);
