/* What a finished unit changed in its workspace. The run wrote there, so nothing in it is trusted. */
#pragma once

#include "common/transfer.h"
#include "workers/unit/stage.h"
#include "workers/unit/trace.h"

/* Sets "outputs", "folders", "folder_modes" and "removed" of a record's result, and offers the outputs' bytes. */
bool effects_collect(const json_t *command, const Stage *stage, const World *world, const Trace *trace, json_t *result,
                     Offer *offer, GError **error);
