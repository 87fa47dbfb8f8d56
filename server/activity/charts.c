#include "server/activity/charts.h"

#include "server/db/history.h"

#define MAX_POINTS 60

static const char *const names[TALLY_COUNT] = {
    [TALLY_JOB_HITS] = "job_hits",
    [TALLY_JOB_MISSES] = "job_misses",
    [TALLY_JOB_TIME_SAVED] = "job_microseconds_saved",
    [TALLY_JOB_WAITS] = "job_waits",
    [TALLY_JOB_WAIT_TIME] = "job_microseconds_waited",
    [TALLY_UNIT_LOOKUPS] = "unit_lookups",
    [TALLY_UNIT_HITS] = "unit_hits",
    [TALLY_UNIT_MISSES] = "unit_misses",
    [TALLY_UNIT_TIME_SAVED] = "unit_microseconds_saved",
    [TALLY_PASS_HITS] = "pass_hits",
    [TALLY_PASS_RUNS] = "pass_runs",
    [TALLY_UNIT_WAITS] = "unit_waits",
    [TALLY_UNIT_WAIT_TIME] = "unit_microseconds_waited",
    [TALLY_UNITS_KEPT] = "units_kept",
    [TALLY_UNITS_KEPT_TIME] = "units_kept_microseconds",
    [TALLY_CACHE_HITS] = "cache_hits",
    [TALLY_CACHE_MISSES] = "cache_misses",
};

typedef struct {
    const char *name;
    int64_t step; /* one of those in db/history.h */
    int64_t points;
} Range;

static const Range ranges[] = {{"hour", 60, MAX_POINTS}, {"day", 1800, 48}, {"week", 10800, 56}, {"month", 86400, 30}};

bool charts_write(Db *db, GHashTable *gathered, int64_t now, bool tidy, GError **error)
{
    map_each (namespace, value, gathered) {
        const int64_t *amounts = value;
        for (size_t i = 0; i < TALLY_COUNT; i++)
            if (amounts[i] && !tallies_add(db, namespace, names[i], amounts[i], now / G_USEC_PER_SEC, error))
                return false;
    }
    return !tidy || tallies_forget(db, now / G_USEC_PER_SEC, MAX_POINTS, error);
}

static int64_t start_of(const Range *range, int64_t now)
{
    return (now / G_USEC_PER_SEC / range->step - range->points + 1) * range->step;
}

static json_t *sum_range(Db *db, const char *namespace, const Range *range, int64_t now, GError **error)
{
    g_autoptr(json_t) rows = tallies_sum(db, namespace, range->step, start_of(range, now), error);
    json_t *sums = rows ? json_object() : NULL;
    for (size_t i = 0; i < TALLY_COUNT; i++)
        json_object_set_new(sums, names[i], json_integer(0));
    json_each (row, rows)
        json_object_set(sums, json_text(row, "name"), json_object_get(row, "amount"));
    return sums;
}

json_t *charts_sum_day(Db *db, const char *namespace, int64_t now, GError **error)
{
    return sum_range(db, namespace, &ranges[1], now, error);
}

static bool add_mean_unit_time(json_t *reply, Db *db, const char *namespace, int64_t now, GError **error)
{
    g_autoptr(json_t) sums = sum_range(db, namespace, &ranges[G_N_ELEMENTS(ranges) - 1], now, error);
    int64_t count = json_int(sums, names[TALLY_UNITS_KEPT]), time = json_int(sums, names[TALLY_UNITS_KEPT_TIME]);
    json_object_set_new(reply, "mean_unit_microseconds", json_integer(time / MAX(count, 1)));
    return sums;
}

static json_t *describe_range(Db *db, const char *namespace, const Range *range, int64_t now, GError **error)
{
    int64_t start = start_of(range, now);
    json_t *series = json_object();
    g_autoptr(json_t) reply =
        json_pack("{sI sI so}", "start", (json_int_t)start, "step", (json_int_t)range->step, "series", series);
    for (size_t i = 0; i < TALLY_COUNT; i++) {
        json_t *amounts = json_array();
        for (int64_t point = 0; point < range->points; point++)
            json_array_append_new(amounts, json_integer(0));
        json_object_set_new(series, names[i], amounts);
    }
    g_autoptr(json_t) rows = tallies_read(db, namespace, range->step, start, error);
    json_each (row, rows)
        json_array_set(json_object_get(series, json_text(row, "name")),
                       (size_t)((json_int(row, "start") - start) / range->step), json_object_get(row, "amount"));
    return rows && add_mean_unit_time(reply, db, namespace, now, error) ? g_steal_pointer(&reply) : NULL;
}

json_t *charts_describe(Db *db, const char *namespace, const char *range, int64_t now, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++)
        if (g_str_equal(ranges[i].name, range))
            return describe_range(db, namespace, &ranges[i], now, error);
    return fail_null(error, FARM_ERROR_INVALID, "'range' must be hour, day, week or month");
}
