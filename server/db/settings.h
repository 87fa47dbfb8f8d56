/* What all daemons of a farm must agree on, by name. */
#pragma once

#include "server/db/db.h"

#define SETTING_SIGNING_KEY "signing-key"
#define SETTING_CERTIFICATE "certificate"
#define SETTING_OWNER_KEY "owner-key"
#define SETTING_BLOBS "blobs" /* the bucket's URL, perhaps after MOVING_TO; or "" for a folder */
#define MOVING_TO "on their way to "
#define SETTING_MEMBERSHIP "membership" /* see store/roster.h */
#define SETTING_PROBED_AT "probed-at"
/* In both databases of a move, the identity of the new one, until a daemon serves the database that holds it. */
#define SETTING_MOVE "move"

/* "" where there is none. The caller owns it. */
char *settings_get(Db *db, const char *name, GError **error);

/* Keeps `value` unless there is one already, and gives the one that holds. The caller owns it. */
char *settings_propose(Db *db, const char *name, const char *value, GError **error);

/* Drops the setting if it has that value, or any where `value` is NULL. */
bool settings_drop(Db *db, const char *name, const char *value, GError **error);
bool settings_set(Db *db, const char *name, const char *value, GError **error);
