#include "workers/farm/unit_memo.h"

#include "common/base/text.h"

#include <string.h>

/* A key has one place, and takes it from whatever was there. That is 32 MiB, of which only what is used is resident. */
#define PLACES (1U << 19)

typedef struct {
    uint8_t key[DIGEST_BYTES], record[DIGEST_BYTES];
} Entry;

struct UnitMemo {
    GMutex lock;
    Entry entries[PLACES];
};

UnitMemo *unit_memo_new(void)
{
    UnitMemo *memo = g_new0(UnitMemo, 1);
    g_mutex_init(&memo->lock);
    return memo;
}

void unit_memo_free(UnitMemo *memo)
{
    g_mutex_clear(&memo->lock);
    g_free(memo);
}

/* Sets the key of `wanted`. */
static Entry *place_of(UnitMemo *memo, const Digest *key, Entry *wanted)
{
    text_unhex(key->hex, wanted->key, sizeof wanted->key);
    uint32_t number;
    memcpy(&number, wanted->key, sizeof number);
    return &memo->entries[number % PLACES];
}

void unit_memo_put(UnitMemo *memo, const Digest *key, const Digest *record)
{
    Entry entry;
    text_unhex(record->hex, entry.record, sizeof entry.record);
    Entry *place = place_of(memo, key, &entry);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&memo->lock);
    *place = entry;
}

bool unit_memo_get(UnitMemo *memo, const Digest *key, Digest *record)
{
    Entry wanted;
    const Entry *place = place_of(memo, key, &wanted);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&memo->lock);
    *record = digest_from_raw(place->record);
    return memcmp(place->key, wanted.key, sizeof wanted.key) == 0;
}
