/* Says why a unit was not answered from the cache, in the user's terms. */
#pragma once

#include "common/observe/record.h"

typedef struct {
    const Record *earlier; /* the nearest to a hit, or NULL */
    const Record *now;
    bool no_cache;
    bool withdrawn; /* the earlier one's toolchain was not on offer */
} Miss;

/* A list of sentences on how the two records differ. The caller owns it. */
json_t *explain_miss(const Miss *miss);

/* What a record's "uncached" means; NULL for a reason that this version does not know. */
const char *explain_uncached(const char *reason);
