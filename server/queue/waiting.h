/* Says what a queued action waits for. */
#pragma once

#include "server/db/actions.h"
#include "server/queue/queue.h"

/* Text that completes "waiting for". The caller owns it. */
json_t *waiting_describe(const Queue *queue, const Action *action, GError **error);
