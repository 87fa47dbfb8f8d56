#include "server/limits/allowance.h"

#include "common/base/bounds.h"

#include <malloc.h>
#include <stdatomic.h>

#define TOTAL (512 * MIB)
#define UNCOUNTED MIB
#define WORTH_TRIMMING (16 * MIB)
#define PATIENCE (10 * G_TIME_SPAN_SECOND)
#define MAX_JSON_VALUES 2000000
/* What jansson needs for an empty object, which is its largest value. */
#define JSON_VALUE_BYTES 240

struct Allowance {
    GMutex lock;
    GCond freed;
    _Atomic int64_t taken;
    GHashTable *holders; /* KiB, by thread */
};

Allowance *allowance_new(void)
{
    Allowance *allowance = g_new(Allowance, 1);
    *allowance = (Allowance){.holders = g_hash_table_new(NULL, NULL)};
    g_mutex_init(&allowance->lock);
    g_cond_init(&allowance->freed);
    return allowance;
}

void allowance_free(Allowance *allowance)
{
    g_hash_table_unref(allowance->holders);
    g_cond_clear(&allowance->freed);
    g_mutex_clear(&allowance->lock);
    g_free(allowance);
}

static int64_t own_share(const Allowance *allowance)
{
    return (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(allowance->holders, g_thread_self())) * KIB;
}

bool allowance_take(Allowance *allowance, int64_t bytes, GError **error)
{
    if (bytes < UNCOUNTED)
        return true;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&allowance->lock);
    int64_t own = own_share(allowance), give_up = g_get_monotonic_time() + PATIENCE;
    while (allowance->taken > own && allowance->taken + bytes > TOTAL)
        if (!g_cond_wait_until(&allowance->freed, &allowance->lock, give_up))
            return fail(error, FARM_ERROR_UNREACHABLE, "the farm is busy with other large requests; try again");
    allowance->taken += bytes / KIB * KIB;
    g_hash_table_insert(allowance->holders, g_thread_self(), GSIZE_TO_POINTER((own + bytes) / KIB));
    return true;
}

bool allowance_take_for_json(Allowance *allowance, GBytes *text, GError **error)
{
    size_t size;
    const char *data = g_bytes_get_data(text, &size);
    int64_t values = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\\')
            i++;
        else if (data[i] == '"')
            quoted = !quoted;
        else if (!quoted)
            values += data[i] == ',' || data[i] == '[' || data[i] == '{';
    }
    if (values > MAX_JSON_VALUES)
        return fail(error, FARM_ERROR_TOO_LARGE, "the request passes the limit of %d JSON values", MAX_JSON_VALUES);
    return allowance_take(allowance, 2 * (int64_t)size + values * JSON_VALUE_BYTES, error);
}

void allowance_give_back(Allowance *allowance)
{
    if (allowance->taken == 0)
        return;
    g_mutex_lock(&allowance->lock);
    int64_t own = own_share(allowance);
    g_mutex_unlock(&allowance->lock);
    /* libc would keep it for this thread, while the next request runs on another. */
    if (own >= WORTH_TRIMMING)
        malloc_trim(0);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&allowance->lock);
    allowance->taken -= own;
    if (g_hash_table_remove(allowance->holders, g_thread_self()))
        g_cond_broadcast(&allowance->freed);
}
