/* How many requests each key or token may make of this daemon. Any thread may call any function except rates_free(). */
#pragma once

#include "server/farm.h"

/* The caller owns the result. */
Rates *rates_new(int per_second);
void rates_free(Rates *rates);

/* Counts a request at `now`, on the monotonic clock, or fails with FARM_ERROR_TOO_OFTEN. `key` is a row of db/keys.h.
 */
bool rates_admit(Rates *rates, const json_t *key, int64_t now, GError **error);
