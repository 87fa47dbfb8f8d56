/* Says what a queued action waits for. */
#pragma once

#include "server/farm.h"

/* Text that completes "waiting for". The caller owns it. */
json_t *waiting_describe(const Farm *farm, const json_t *action, GError **error);
