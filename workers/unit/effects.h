/* What a finished unit changed in its workspace. The run wrote there, so nothing in it is trusted. */
#pragma once

#include "common/net/transfer.h"
#include "workers/unit/trace.h"
#include "workers/unit/unit_root.h"

/* Sets "outputs", "folders", "folder_modes" and "removed" of a record's result, and offers the outputs' bytes. */
bool effects_collect(const json_t *command, const UnitRoot *root, const UnitFs *fs, const Trace *trace, json_t *result,
                     Upload *upload, GError **error);
