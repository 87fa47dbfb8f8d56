/* Copies a whole farm from SQLite to PostgreSQL. */
#pragma once

#include "server/db/db.h"

/* Whether a farm has ever run on `db`. The second fails with FARM_ERROR_CONFLICT if so. */
bool copy_is_used(Db *db, bool *used, GError **error);
bool copy_check_unused(Db *db, GError **error);

/* All or nothing. Sets `*rows` to how many there were. */
bool copy_tables(Db *from, Db *to, int64_t *rows, GError **error);
