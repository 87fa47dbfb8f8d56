/* A worker's slots. Each is a thread that takes a lease, runs it and reports, until the worker stops. */
#pragma once

#include "workers/farm/task.h"

/* Starts `count` of them for each kind of work, and returns once all have ended. */
void slots_run(const Worker *worker, Leases *leases, int count);
