/* The sums behind the charts, which all daemons add to in the database. Any thread may call these. */
#pragma once

#include "server/db/db.h"

/* Times are in microseconds. */
typedef enum {
    TALLY_JOB_HITS,
    TALLY_JOB_MISSES,
    TALLY_JOB_TIME_SAVED,
    TALLY_JOB_WAITS,
    TALLY_JOB_WAIT_TIME,
    TALLY_UNIT_LOOKUPS,
    TALLY_UNIT_HITS,
    TALLY_UNIT_MISSES,
    TALLY_UNIT_TIME_SAVED,
    TALLY_PASS_HITS,
    TALLY_PASS_RUNS,
    TALLY_UNIT_WAITS,
    TALLY_UNIT_WAIT_TIME,
    TALLY_UNITS_KEPT,
    TALLY_UNITS_KEPT_TIME,
    TALLY_CACHE_HITS,
    TALLY_CACHE_MISSES,
    TALLY_COUNT
} Tally;

/* `gathered` has an int64_t for each Tally, by namespace. With `tidy`, it also drops what no chart reaches back to. */
bool charts_write(Db *db, GHashTable *gathered, int64_t now, bool tidy, GError **error);

/* The reply of GET /v1/history. `range` is "hour", "day", "week" or "month". The caller owns it. */
json_t *charts_describe(Db *db, const char *namespace, const char *range, int64_t now, GError **error);
/* The sum of each of the day's series, by its name. The caller owns it. */
json_t *charts_sum_day(Db *db, const char *namespace, int64_t now, GError **error);
