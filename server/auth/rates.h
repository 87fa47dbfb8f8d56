/* How many requests each key or token may make of this daemon. Any thread may call any function except rates_free(). */
#pragma once

#include "server/db/keys.h"

typedef struct Rates Rates;

/* The caller owns the result. */
Rates *rates_new(int per_second);
void rates_free(Rates *rates);

/* Counts a request at `now`, on the monotonic clock, or fails with FARM_ERROR_TOO_OFTEN. */
bool rates_admit(Rates *rates, const Key *key, int64_t now, GError **error);
