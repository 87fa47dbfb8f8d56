/* Starts the parts of the daemon in order, tends them, and stops them. */
#pragma once

#include "common/base/latch.h"
#include "server/options.h"

/* Returns once `stop` is set, or the farm cannot start. */
bool daemon_run(const Options *options, const Latch *stop, GError **error);
