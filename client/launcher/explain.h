/* Says why a unit was not answered from the cache, in the user's terms. */
#pragma once

#include "client/launcher/launch.h"
#include "common/unit/record.h"

/* A list of sentences on how `now` differs from `earlier`, which may be NULL. The caller owns it. */
json_t *explain_miss(const Launch *launch, const Record *earlier, const Record *now);

/* What a record's "uncached" means; NULL for a reason that this version does not know. */
const char *explain_uncached(const char *reason);
