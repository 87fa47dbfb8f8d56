/* Which actions a worker has the memory for. Call these within a transaction, with a Worker from workers_get(). */
#pragma once

#include "server/db/actions.h"

/* What keeps a worker from the first action of a lane. */
typedef enum {
    LACKS_NOTHING,
    LACKS_ROOM_NOW, /* memory that it will come to have */
    LACKS_SIZE,     /* a larger worker is to run it */
} Lack;

/* The action of the lane that the worker should start now; its `id` is NULL where there is none. The caller owns it. */
Action *room_choose(Db *db, const Worker *worker, const Lane *lane, Lack *lack, GError **error);

/* Sets `*most` to the memory of the largest live worker with that toolchain. */
bool room_of_largest(Db *db, const char *namespace, const char *selector, int64_t *most, GError **error);
