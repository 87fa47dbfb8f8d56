/* Whether the programs of an `accelfarm run` may have drawn on the clock or on chance. Neither takes a system call that
 * could be watched, so this goes by the functions that the programs use. */
#pragma once

#include "workers/unit/trace.h"

bool chance_is_possible(const Toolchain *toolchain, const UnitFs *fs, const Trace *trace);
