/* What the daemon does by the clock. Each chore has a thread of its own, so that a slow one delays no other. */
#pragma once

#include "server/activity/activity.h"
#include "server/auth/nonces.h"
#include "server/queue/queue.h"
#include "server/upkeep/health.h"

typedef struct Janitor Janitor;

/* Borrows its arguments; `mirrors` is their folder. The caller owns the result. */
Janitor *janitor_start(const Queue *queue, Activity *activity, Nonces *nonces, Health *health, const char *mirrors);
void janitor_stop(Janitor *janitor);
