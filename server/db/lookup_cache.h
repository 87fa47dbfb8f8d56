/* What the database has said, so that the I/O threads can answer without asking it.
 *
 * This daemon's own changes take effect at once, through lookup_cache_forget(). Any thread may call any function except
 * lookup_cache_free(). Values come from shape.h, and are shared between threads: never change one.
 */
#pragma once

#include "common/base/shape.h"

typedef struct LookupCache LookupCache;

/* The caller owns the result. */
LookupCache *lookup_cache_new(void);
void lookup_cache_free(LookupCache *lookups);

/* How old a value may be, where another process can change it unnoticed. */
#define LOOKUP_SHORT_LIFE (2 * G_TIME_SPAN_SECOND)

/* `name` may have another value for each `viewer`. The caller owns the result, which is NULL where none is known that
 * is younger than `life`. */
void *lookup_cache_get(LookupCache *lookups, const char *name, const char *viewer, int64_t life);

/* `mark` is the monotonic time before the database was read. The value is void if its name was forgotten since. */
void lookup_cache_put(LookupCache *lookups, const char *name, const char *viewer, int64_t mark, void *value);

/* Call it after the change has committed. NULL forgets every name. */
void lookup_cache_forget(LookupCache *lookups, const char *name);
