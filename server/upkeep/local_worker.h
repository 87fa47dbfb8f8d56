/* The worker that the daemon runs as its child. It speaks the same protocol as any other, and dies with the daemon.
 * Only the main thread may call these. */
#pragma once

#include "common/base/latch.h"
#include "common/base/text.h"

typedef struct LocalWorker LocalWorker;

/* Returns once the worker has registered. `arguments` are its options. The caller owns the result. */
LocalWorker *local_worker_start(Words arguments, const Latch *stop, GError **error);

/* Starts the worker again if it has died. */
void local_worker_tend(LocalWorker *worker);

void local_worker_stop(LocalWorker *worker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalWorker, local_worker_stop)
