/* Which actions a worker has the memory for. Call these within a transaction, with a Worker from workers_get(). */
#pragma once

#include "server/db/actions.h"

/* The action of the lane that the worker should start now; its `id` is NULL where there is none. Sets `*is_too_large`
 * to whether that is for lack of memory which the worker will come to have. The caller owns the result. */
Action *room_choose(Db *db, const Worker *worker, const Lane *lane, bool *is_too_large, GError **error);

/* Sets `*most` to the memory of the largest live worker with that toolchain. */
bool room_of_largest(Db *db, const char *namespace, const char *selector, int64_t *most, GError **error);
