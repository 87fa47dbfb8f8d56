#include "workers/sandbox/memory_guard.h"

#include "common/base/bounds.h"

/* The rest is for what they take between two looks, and while they die. */
#define USABLE_PERCENT 92
/* The most that one core fills in a microsecond. */
#define FILL_RATE (4 * KIB)

struct MemoryGuard {
    int64_t usable;
    int64_t cores;
    GMutex lock;
    GQueue claims; /* the youngest first */
    int64_t total; /* of those that are not stopping */
};

MemoryGuard *memory_guard_new(int64_t size)
{
    MemoryGuard *guard = g_new(MemoryGuard, 1);
    *guard = (MemoryGuard){size / 100 * USABLE_PERCENT, g_get_num_processors()};
    g_mutex_init(&guard->lock);
    return guard;
}

void memory_guard_free(MemoryGuard *guard)
{
    g_mutex_clear(&guard->lock);
    g_free(guard);
}

void memory_claim_begin(MemoryClaim *claim)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&claim->guard->lock);
    claim->link.data = claim;
    g_queue_push_head_link(&claim->guard->claims, &claim->link);
}

void memory_claim_end(MemoryClaim *claim)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&claim->guard->lock);
    g_queue_unlink(&claim->guard->claims, &claim->link);
    claim->guard->total -= claim->crowding ? 0 : claim->bytes;
    claim->bytes = 0;
}

/* The youngest of a kind has lost the least. One that is small would free nothing, and the last must get to finish. */
static MemoryClaim *find_youngest(const MemoryGuard *guard, bool is_job)
{
    MemoryClaim *youngest = NULL;
    for (const GList *link = guard->claims.head; link; link = link->next) {
        MemoryClaim *claim = link->data;
        if (claim->crowding || claim->is_job != is_job || claim->bytes < guard->total / guard->claims.length / 4)
            continue;
        if (youngest)
            return youngest;
        youngest = claim;
    }
    return NULL;
}

static MemoryClaim *find_largest(const MemoryGuard *guard)
{
    MemoryClaim *largest = NULL;
    for (const GList *link = guard->claims.head; link; link = link->next) {
        MemoryClaim *claim = link->data;
        largest = !claim->crowding && (!largest || claim->bytes > largest->bytes) ? claim : largest;
    }
    return largest;
}

static void stop_one(MemoryGuard *guard)
{
    MemoryClaim *chosen = find_youngest(guard, false);
    chosen = chosen ? chosen : find_youngest(guard, true);
    Crowding crowding = chosen ? CROWDING_AMONG_OTHERS : CROWDING_ALONE;
    chosen = chosen ? chosen : find_largest(guard);
    chosen->crowding = crowding;
    guard->total -= chosen->bytes;
}

int64_t memory_claim_note(MemoryClaim *claim, int64_t bytes)
{
    MemoryGuard *guard = claim->guard;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&guard->lock);
    guard->total += claim->crowding ? 0 : bytes - claim->bytes;
    claim->bytes = bytes;
    claim->peak = MAX(claim->peak, bytes);
    while (guard->total > guard->usable)
        stop_one(guard);
    return (guard->usable - guard->total) / FILL_RATE / guard->cores;
}
