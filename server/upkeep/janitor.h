/* What the daemon does by the clock. Each chore has a thread of its own, so that a slow one delays no other. */
#pragma once

#include "server/farm.h"

typedef struct Janitor Janitor;

/* Borrows its arguments. The caller owns the result. */
Janitor *janitor_start(const Farm *farm, const char *state);
void janitor_stop(Janitor *janitor);
