#include "workers/farm/blob_memo.h"

#include "common/base/text.h"

#include <string.h>

/* A key has one place, and takes it from whatever was there. That is 32 MiB, of which only what is used is resident. */
#define PLACES (1U << 19)

typedef struct {
    uint8_t key[DIGEST_BYTES], blob[DIGEST_BYTES];
} Entry;

struct BlobMemo {
    GMutex lock;
    Entry entries[PLACES];
};

BlobMemo *blob_memo_new(void)
{
    BlobMemo *memo = g_new0(BlobMemo, 1);
    g_mutex_init(&memo->lock);
    return memo;
}

void blob_memo_free(BlobMemo *memo)
{
    g_mutex_clear(&memo->lock);
    g_free(memo);
}

/* Sets the key of `wanted`. */
static Entry *place_of(BlobMemo *memo, const Digest *key, Entry *wanted)
{
    text_unhex(key->hex, wanted->key, sizeof wanted->key);
    uint32_t number;
    memcpy(&number, wanted->key, sizeof number);
    return &memo->entries[number % PLACES];
}

void blob_memo_put(BlobMemo *memo, const Digest *key, const Digest *blob)
{
    Entry entry;
    text_unhex(blob->hex, entry.blob, sizeof entry.blob);
    Entry *place = place_of(memo, key, &entry);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&memo->lock);
    *place = entry;
}

bool blob_memo_get(BlobMemo *memo, const Digest *key, Digest *blob)
{
    Entry wanted;
    const Entry *place = place_of(memo, key, &wanted);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&memo->lock);
    *blob = digest_from_raw(place->blob);
    return memcmp(place->key, wanted.key, sizeof wanted.key) == 0;
}
