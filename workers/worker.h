/* Puts a worker together, runs it and takes it apart. */
#pragma once

#include "common/base/latch.h"
#include "workers/options.h"

/* Returns once the worker has drained or `stop` is set. Fails if it cannot start, or the farm refuses its key. */
bool worker_run(const Options *options, Latch *drain, Latch *stop, GError **error);
