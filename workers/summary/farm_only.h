/* Which of the shared libraries that artifacts need came with the farm's toolchain, so that a user is unlikely to have
 * them. Any thread may call this. */
#pragma once

#include "workers/toolchains/toolchain.h"

/* Adds "farm_only" to the "holds" of each artifact that needs a library from the toolchain's own folders or its
 * prefixes, unless that library is among the artifacts. A sysroot stands for the user's system, and does not count. */
void farm_only_add(const Toolchain *toolchain, const json_t *artifacts);
