/* The entries of other tools: one blob under a key. Any thread may call these, outside a transaction. */
#pragma once

#include "server/db/cache.h"
#include "server/db/lookup_cache.h"
#include "server/store/storage.h"

typedef struct {
    const Storage *storage;
    LookupCache *lookups;
    CacheUser user;
    const char *tool;
} Shelf;

/* The blob must have just been put in the store. */
bool entries_put(const Shelf *shelf, const char *key, const Digest *digest, int64_t size, GError **error);
/* Removes the entry in the user's own scope, if there is one. */
bool entries_delete(const Shelf *shelf, const char *key, GError **error);

/* Sets `*whole` to whether all that the open entry `fd` names is there. */
typedef bool EntryCheck(const Shelf *shelf, int fd, bool *whole, GError **error);

/* Opens the first intact entry that the user may read, and that passes `check` if one is given. Returns -1 on failure,
 * and a miss is FARM_ERROR_NOT_FOUND. */
int entries_open(const Shelf *shelf, const char *key, EntryCheck *check, int64_t *size, GError **error);

/* Opens what entries_open() gave a moment ago without a check, if nothing has changed since; otherwise returns -1.
 * It waits for neither the database nor a digest. */
int entries_reopen(const Shelf *shelf, const char *key, int64_t *size);

/* Counts as a use, and does not read the blob. */
bool entries_has(const Shelf *shelf, const char *key, bool *found, GError **error);

/* Without waiting for a lock or the network: an intact entry of at most `most` bytes, which the caller owns. Otherwise
 * NULL, with `*absent` set to whether there is certainly none. */
GBytes *entries_peek(const Shelf *shelf, const char *key, int64_t most, bool *absent);
/* Fails as entries_open() does for a miss. */
bool entries_miss(const Shelf *shelf, const char *key, GError **error);
