/* What the daemon does unasked: it ends what is overdue, and bounds all that would otherwise grow. */
#pragma once

#include "server/farm.h"

/* Call about once a second, counting `round` from 0. `state` is the daemon's folder. */
bool janitor_round(const Farm *farm, const char *state, unsigned round, int64_t now, GError **error);
