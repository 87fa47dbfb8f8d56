/* The sums behind the charts: gathered in memory, and added to those of all daemons in the database.
 *
 * Any thread may call any function except charts_free().
 */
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
    TALLY_UNIT_MISSES,
    TALLY_UNIT_WAITS,
    TALLY_UNIT_WAIT_TIME,
    TALLY_UNITS_KEPT,
    TALLY_UNITS_KEPT_TIME,
    TALLY_CACHE_HITS,
    TALLY_CACHE_MISSES,
    TALLY_COUNT
} Tally;

typedef struct Charts Charts;

/* The caller owns the result. */
Charts *charts_new(void);
void charts_free(Charts *charts);

void charts_add(Charts *charts, const char *namespace, Tally tally, int64_t amount);

/* Writes what has gathered; on a failure that is lost. With `tidy`, it also drops what no chart reaches back to. */
bool charts_flush(Charts *charts, Db *db, int64_t now, bool tidy, GError **error);

/* The reply of GET /v1/history. `range` is "hour", "day", "week" or "month". The caller owns it. */
json_t *charts_describe(Db *db, const char *namespace, const char *range, int64_t now, GError **error);
