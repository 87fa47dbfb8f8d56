#include "server/store/memory_budget.h"

#include "common/base/bounds.h"

#include <malloc.h>

#define TOTAL (512 * MIB)
#define UNCOUNTED MIB
#define WORTH_TRIMMING (16 * MIB)
#define PATIENCE (10 * G_TIME_SPAN_SECOND)
#define MAX_JSON_VALUES 2000000
/* What jansson needs for an empty object, which is its largest value. */
#define JSON_VALUE_BYTES 240

struct MemoryBudget {
    GMutex lock;
    GCond freed;
    _Atomic int64_t taken;
    GHashTable *holders; /* KiB, by thread */
};

MemoryBudget *memory_budget_new(void)
{
    MemoryBudget *budget = g_new(MemoryBudget, 1);
    *budget = (MemoryBudget){.holders = g_hash_table_new(NULL, NULL)};
    g_mutex_init(&budget->lock);
    g_cond_init(&budget->freed);
    return budget;
}

void memory_budget_free(MemoryBudget *budget)
{
    g_hash_table_unref(budget->holders);
    g_cond_clear(&budget->freed);
    g_mutex_clear(&budget->lock);
    g_free(budget);
}

static int64_t own_share(const MemoryBudget *budget)
{
    return (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(budget->holders, g_thread_self())) * KIB;
}

bool memory_budget_take(MemoryBudget *budget, int64_t bytes, GError **error)
{
    if (bytes < UNCOUNTED)
        return true;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&budget->lock);
    int64_t own = own_share(budget), give_up = g_get_monotonic_time() + PATIENCE;
    while (budget->taken > own && budget->taken + bytes > TOTAL)
        if (!g_cond_wait_until(&budget->freed, &budget->lock, give_up))
            return fail(error, FARM_ERROR_UNREACHABLE, "the farm is busy with other large requests; try again");
    budget->taken += bytes / KIB * KIB;
    g_hash_table_insert(budget->holders, g_thread_self(), GSIZE_TO_POINTER((own + bytes) / KIB));
    return true;
}

bool memory_budget_take_for_json(MemoryBudget *budget, GBytes *text, GError **error)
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
    return memory_budget_take(budget, 2 * (int64_t)size + values * JSON_VALUE_BYTES, error);
}

void memory_budget_give_back(MemoryBudget *budget)
{
    if (budget->taken == 0)
        return;
    g_mutex_lock(&budget->lock);
    int64_t own = own_share(budget);
    g_mutex_unlock(&budget->lock);
    /* libc would keep it for this thread, while the next request runs on another. */
    if (own >= WORTH_TRIMMING)
        malloc_trim(0);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&budget->lock);
    budget->taken -= own;
    if (g_hash_table_remove(budget->holders, g_thread_self()))
        g_cond_broadcast(&budget->freed);
}
