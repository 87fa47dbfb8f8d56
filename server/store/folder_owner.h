/* Whose a folder of blobs is, by a note in it. To any other database, its blobs would look like strays. */
#pragma once

#include "server/db/db.h"
#include "server/store/places.h"

/* Sets `*found` to whether `folder` holds any blob. */
bool folder_has_blobs(const char *folder, bool *found, GError **error);

/* Fails where the blobs in --state are another farm's, or another state folder uses them too. Sets `*own` to whether
 * `db` is the very database that was last served with them. */
bool folder_owner_check(const Places *places, Db *db, bool *own, GError **error);

/* Notes that they are `db`'s. */
bool folder_owner_claim(const Places *places, Db *db, GError **error);
