/* Writes a record's files and messages on this machine, as far as the policy allows. */
#pragma once

#include "client/launcher/launch.h"
#include "common/observe/record.h"

/* Nothing is replaced until all files are ready. Fails with:
 *   FARM_ERROR_FORBIDDEN           for a path that the policy refuses;
 *   FARM_ERROR_CONFLICT            where it matters whether the command replaces an old file or writes into it, which
 *                                  only the record of an exact command tells;
 *   FARM_ERROR_NOT_FOUND, CORRUPT  where a blob has gone from the local store;
 *   FARM_ERROR_INVALID             where the outputs cannot be written. */
bool deliver(const Launch *launch, const Record *record, GError **error);
