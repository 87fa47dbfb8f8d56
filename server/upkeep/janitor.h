/* What the daemon does by the clock. The queue has a thread of its own, so that a slow store never delays it. */
#pragma once

#include "server/farm.h"

typedef struct Janitor Janitor;

/* Borrows its arguments. The caller owns the result. */
Janitor *janitor_start(const Farm *farm, const char *state);
void janitor_stop(Janitor *janitor);
