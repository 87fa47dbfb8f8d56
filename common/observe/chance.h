/* Whether the programs of an `accelfarm run` may have drawn on the clock or on chance. Neither takes a system call that
 * could be watched, so this goes by the functions that the programs use. */
#pragma once

#include "common/observe/trace.h"

bool chance_is_possible(Words toolchain_files, const UnitFs *fs, const Trace *trace);
