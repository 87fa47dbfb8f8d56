#include "server/auth/rates.h"

/* A key that has been quiet may spend this many seconds' worth at once. */
#define BURST_SECONDS 20
#define NANOSECONDS INT64_C(1000000000)

struct Rates {
    int per_second;
    GMutex lock;
    json_t *paid_until; /* for each key, the time in nanoseconds at which its requests so far would have been due */
};

Rates *rates_new(int per_second)
{
    Rates *rates = g_new(Rates, 1);
    *rates = (Rates){per_second, .paid_until = json_object()};
    g_mutex_init(&rates->lock);
    return rates;
}

void rates_free(Rates *rates)
{
    json_decref(rates->paid_until);
    g_mutex_clear(&rates->lock);
    g_free(rates);
}

bool rates_admit(Rates *rates, const Key *key, int64_t now, GError **error)
{
    const char *id = key->public_key;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rates->lock);
    int64_t due = MAX(json_int(rates->paid_until, id), now * 1000) + NANOSECONDS / rates->per_second;
    if (due > now * 1000 + BURST_SECONDS * NANOSECONDS)
        return fail(error, FARM_ERROR_TOO_OFTEN,
                    "the %s '%s' passes the limit of %d requests a second; accelfarmd's --rate-limit raises that",
                    key->kind, key->name, rates->per_second);
    json_object_set_new(rates->paid_until, id, json_integer(due));
    return true;
}
