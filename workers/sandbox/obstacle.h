/* Whether this machine can run a sandbox, and if not, what is in the way. */
#pragma once

#include "common/base/error.h"

/* Runs a command in one, with `folder` mounted. A failure names the obstacle and its remedy. */
bool obstacle_check(const char *folder, GError **error);

/* The obstacle and its remedy, for what bubblewrap said. `proc` is where /proc is. The caller owns the result. */
char *obstacle_explain(const char *complaint, const char *proc);
