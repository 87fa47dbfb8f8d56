/* The part of accelfarm-ninja.preload that talks to the worker. One thread calls it. */
#pragma once

#include <stdbool.h>

/* Whether the worker has done what the shell would with `command`. */
__attribute__((visibility("hidden"))) bool ninja_steps_offer(const char *command, char *const *variables);
