/* Each action's log, as bytes that only grow. */
#pragma once

#include "server/db/db.h"

/* Within a transaction. Wakes those who wait on the action. */
bool logs_append(Db *db, const char *action, const void *data, size_t size, GError **error);

/* The log from `offset` on, cut somewhere past `enough` bytes. The caller owns it. */
GBytes *logs_read(Db *db, const char *action, int64_t offset, int64_t enough, GError **error);
