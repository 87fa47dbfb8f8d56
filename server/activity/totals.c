#include "server/activity/totals.h"

#define REUSE_FACTOR 100
#define LONGEST_REUSE G_TIME_SPAN_MINUTE
/* A sum over few rows is slow only where the machine is busy, and must not go stale for that. */
#define FEW_ROWS 10000

struct Totals {
    GMutex lock;
    json_t *known; /* "value" and "until", by sum and namespace */
};

Totals *totals_new(void)
{
    Totals *totals = g_new(Totals, 1);
    g_mutex_init(&totals->lock);
    totals->known = json_object();
    return totals;
}

void totals_free(Totals *totals)
{
    json_decref(totals->known);
    g_mutex_clear(&totals->lock);
    g_free(totals);
}

static json_t *recall(Totals *totals, const char *name, int64_t now)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&totals->lock);
    const json_t *known = json_object_get(totals->known, name);
    return json_int(known, "until") > now ? json_deep_copy(json_object_get(known, "value")) : NULL;
}

json_t *totals_get(Totals *totals, Db *db, Sum *sum, const char *counter, const char *namespace, GError **error)
{
    int64_t start = g_get_monotonic_time();
    g_autofree char *name = g_strconcat(counter, " in ", namespace, NULL);
    json_t *value = recall(totals, name, start);
    if (value)
        return value;
    value = sum(db, namespace, error);
    int64_t end = g_get_monotonic_time(), rows = json_int(value, counter);
    json_each (part, value)
        rows += json_int(part, counter);
    json_int_t until = end + MIN((end - start) * REUSE_FACTOR, LONGEST_REUSE);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&totals->lock);
    if (rows > FEW_ROWS)
        json_object_set_new(totals->known, name, json_pack("{so sI}", "value", json_deep_copy(value), "until", until));
    return value;
}
