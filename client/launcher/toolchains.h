/* The farm's toolchains, as a launcher sees them. */
#pragma once

#include "client/launcher/launch.h"

/* Sets the launch's `toolchains` and `toolchain`. The list is asked for at most every few seconds, and an older one
 * serves while the farm is away. Fails with FARM_ERROR_NO_TOOLCHAIN, and says why, where none fits: for a compiler that
 * is installed here, only one with the same identity does. */
bool toolchains_choose(Launch *launch, GError **error);

/* The chosen toolchain's path for the tool. Borrows. */
const char *toolchains_program(const Launch *launch);

/* Whether a result's toolchain is the chosen one, in a state that some worker still has; or need not be, because its
 * files are compared here. */
bool toolchains_vouch_for(const Launch *launch, const UnitToolchain *toolchain);

/* As the farm names a toolchain, and the state that a unit needs it in; the second may be NULL. The caller owns them.
 */
char *toolchains_selector(const FarmToolchain *toolchain);
char *toolchains_wanted(const Launch *launch);

/* A file whose time changes with the chosen toolchain, for depfiles to name. The caller owns the path. */
char *toolchains_stamp_file(const Launch *launch);
