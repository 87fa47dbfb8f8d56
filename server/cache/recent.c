#include "server/cache/recent.h"

#include <string.h>

#define SETS 4096
#define WAYS 4
#define LIFE (2 * G_TIME_SPAN_SECOND)

typedef struct {
    char *name;
    char *viewer;
    json_t *value;
    int64_t mark;
} Slot;

typedef struct {
    Slot slots[WAYS];
    int64_t forgotten_at;
} Set;

struct Recent {
    GMutex lock;
    uint8_t hash_key[crypto_shorthash_KEYBYTES];
    int64_t forgotten_at;
    Set sets[SETS];
};

Recent *recent_new(void)
{
    Recent *recent = g_new0(Recent, 1);
    g_mutex_init(&recent->lock);
    crypto_shorthash_keygen(recent->hash_key);
    return recent;
}

static void slot_clear(Slot *slot)
{
    g_free(slot->name);
    g_free(slot->viewer);
    json_decref(slot->value);
}

void recent_free(Recent *recent)
{
    for (size_t i = 0; i < SETS * WAYS; i++)
        slot_clear(&recent->sets[i / WAYS].slots[i % WAYS]);
    g_mutex_clear(&recent->lock);
    g_free(recent);
}

static Set *set_of(Recent *recent, const char *name)
{
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)name, strlen(name), recent->hash_key);
    return &recent->sets[hash % SETS];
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

json_t *recent_get(Recent *recent, const char *name, const char *viewer)
{
    Set *set = set_of(recent, name);
    int64_t too_old = recent_mark() - LIFE;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&recent->lock);
    const Slot *slot = slot_of(set, name, viewer);
    bool current = slot->mark > MAX(too_old, MAX(set->forgotten_at, recent->forgotten_at));
    return current && slot_is_for(slot, name, viewer) ? json_incref(slot->value) : NULL;
}

int64_t recent_mark(void)
{
    return g_get_monotonic_time();
}

void recent_put(Recent *recent, const char *name, const char *viewer, int64_t mark, json_t *value)
{
    Set *set = set_of(recent, name);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&recent->lock);
    Slot *slot = slot_of(set, name, viewer);
    slot_clear(slot);
    *slot = (Slot){g_strdup(name), g_strdup(viewer), json_incref(value), mark};
}

void recent_forget(Recent *recent, const char *name)
{
    int64_t *forgotten_at = name ? &set_of(recent, name)->forgotten_at : &recent->forgotten_at;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&recent->lock);
    *forgotten_at = recent_mark();
}
