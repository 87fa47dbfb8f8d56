/* Opens a farm's places, and refuses options that name the wrong ones. These run before any other thread starts.
 *
 * They fill in a Storage, which the caller clears, also after a failure.
 */
#pragma once

#include "server/store/places.h"
#include "server/store/storage.h"

/* This comes first: it attaches `db`, and changes nothing. It fails where the database is the wrong one, or has been
 * lost; and unless `may_be_new`, where there is no farm yet. */
bool state_find(const Places *places, bool may_be_new, Storage *storage, GError **error);

/* Creates the folder, and keeps other daemons from it. Gives a descriptor to close, or -1. */
int state_lock(const Places *places, GError **error);

/* Opens `store` and `bucket`, and migrates `db`. Fails where the blobs are known to be elsewhere, or to be another's.
 */
bool state_open(const Places *places, const Latch *stop, Storage *storage, GError **error);
/* Its first two steps. The first also keeps other users from the folder and its secrets, whatever modes a restore has
 * given them. */
bool state_open_store(const Places *places, Storage *storage, GError **error);
bool state_open_bucket(const Places *places, const Latch *stop, Storage *storage, GError **error);

/* Fails where the blobs in --state are another farm's, or another state folder uses them too. Sets `*own` to whether
 * `db` is the very database that was last served with them. */
bool state_check_owner(const Places *places, Db *db, bool *own, GError **error);
/* Notes that they are `db`'s. */
bool state_claim_blobs(const Places *places, Db *db, GError **error);
