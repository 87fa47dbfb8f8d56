/* What accelfarmd does in place of serving. Each prints what it has done. */
#pragma once

#include "common/base/error.h"
#include "server/store/places.h"

/* Reads the database and every blob, and drops what is damaged. Daemons may be running. */
bool check_farm(const Places *places, GError **error);

/* Takes a stopped farm's data to the database and the bucket that `places` names. It can be run again after any
 * failure. */
bool move_farm(const Places *places, GError **error);

/* Says that another database that used this farm's bucket is gone for good. This farm's daemons may be running. */
bool retire_database(const Places *places, const char *id, GError **error);

/* Drops the signing key or the certificate, so that the next start makes it anew. */
bool rotate_secret(const Places *places, const char *name, GError **error);
