/* What a finished unit changed in its workspace. The run wrote there, so nothing in it is trusted. */
#pragma once

#include "common/net/transfer.h"
#include "common/observe/trace.h"
#include "workers/unit/unit_root.h"

/* Sets the result's outputs, folders and removed paths, and adds the outputs' bytes to `upload`. `exact` adds modes. */
bool effects_collect(const UnitRoot *root, const UnitFs *fs, const Trace *trace, bool exact, UnitResult *result,
                     Upload *upload, GError **error);
