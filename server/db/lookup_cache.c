#include "server/db/lookup_cache.h"

#include <sodium.h>
#include <string.h>

#define SETS 32768
#define WAYS 4

typedef struct {
    char *name;
    char *viewer;
    void *value;
    int64_t mark;
} Slot;

typedef struct {
    Slot slots[WAYS];
    int64_t forgotten_at;
} Set;

struct LookupCache {
    GMutex lock;
    uint8_t hash_key[crypto_shorthash_KEYBYTES];
    int64_t forgotten_at;
    Set sets[SETS];
};

LookupCache *lookup_cache_new(void)
{
    LookupCache *lookups = g_new0(LookupCache, 1);
    g_mutex_init(&lookups->lock);
    crypto_shorthash_keygen(lookups->hash_key);
    return lookups;
}

static void slot_clear(Slot *slot)
{
    g_free(slot->name);
    g_free(slot->viewer);
    shape_unref(slot->value);
}

void lookup_cache_free(LookupCache *lookups)
{
    for (size_t i = 0; i < SETS * WAYS; i++)
        slot_clear(&lookups->sets[i / WAYS].slots[i % WAYS]);
    g_mutex_clear(&lookups->lock);
    g_free(lookups);
}

static Set *set_of(LookupCache *lookups, const char *name)
{
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)name, strlen(name), lookups->hash_key);
    return &lookups->sets[hash % SETS];
}

static bool slot_is_for(const Slot *slot, const char *name, const char *viewer)
{
    return slot->name && g_str_equal(slot->name, name) && g_str_equal(slot->viewer, viewer);
}

/* The slot that has this name, or else the oldest. */
static Slot *slot_of(Set *set, const char *name, const char *viewer)
{
    Slot *oldest = set->slots;
    for (Slot *slot = set->slots; slot < set->slots + WAYS; slot++) {
        if (slot_is_for(slot, name, viewer))
            return slot;
        if (slot->mark < oldest->mark)
            oldest = slot;
    }
    return oldest;
}

void *lookup_cache_get(LookupCache *lookups, const char *name, const char *viewer, int64_t life)
{
    Set *set = set_of(lookups, name);
    int64_t too_old = g_get_monotonic_time() - life;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookups->lock);
    const Slot *slot = slot_of(set, name, viewer);
    bool current = slot->mark > MAX(too_old, MAX(set->forgotten_at, lookups->forgotten_at));
    return current && slot_is_for(slot, name, viewer) ? shape_ref(slot->value) : NULL;
}

void lookup_cache_put(LookupCache *lookups, const char *name, const char *viewer, int64_t mark, void *value)
{
    Set *set = set_of(lookups, name);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookups->lock);
    Slot *slot = slot_of(set, name, viewer);
    slot_clear(slot);
    *slot = (Slot){g_strdup(name), g_strdup(viewer), shape_ref(value), mark};
}

void lookup_cache_forget(LookupCache *lookups, const char *name)
{
    int64_t *forgotten_at = name ? &set_of(lookups, name)->forgotten_at : &lookups->forgotten_at;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookups->lock);
    *forgotten_at = g_get_monotonic_time();
}
