/* The toolchains in one environment. Those of a target are found and probed when it is first asked for, as a host's
 * are. Any thread may call root_toolchains_choose(). */
#pragma once

#include "workers/toolchains/toolchain.h"

typedef struct RootToolchains RootToolchains;

/* Takes over `system`. The caller owns the result. */
RootToolchains *root_toolchains_new(System *system, const Target *const *targets);
void root_toolchains_free(RootToolchains *all);

/* For a job, the best that fits its settings; for a unit, the one that it names. Fails with FARM_ERROR_INVALID where
 * the environment has none. Borrows. */
const Toolchain *root_toolchains_choose(RootToolchains *all, const json_t *request, GError **error);
