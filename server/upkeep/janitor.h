/* What the daemon does by the clock. Each chore has a thread of its own, so that a slow one delays no other. Two of
 * them write a little, to probe whether the daemon can do its work.
 *
 * Any thread may call janitor_is_healthy(); the rest is for the main thread.
 */
#pragma once

#include "server/activity/activity.h"
#include "server/auth/nonces.h"
#include "server/queue/queue.h"
#include "server/store/places.h"

typedef struct Janitor Janitor;

/* Borrows its arguments. The caller owns the result, and stops it before freeing it. */
Janitor *janitor_new(const Queue *queue, Activity *activity, Nonces *nonces, const Places *places, GError **error);
void janitor_start(Janitor *janitor);
void janitor_stop(Janitor *janitor);
void janitor_free(Janitor *janitor);

/* False while the latest run of a probe has failed, or hangs. It never waits. */
bool janitor_is_healthy(const Janitor *janitor);
