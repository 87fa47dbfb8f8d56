/* Makes a record happen here: its files, then its messages. */
#pragma once

#include "client/launcher/launch.h"
#include "common/unit/record.h"

/* The store must hold the record's blobs. Unless all of them are intact and the policy allows every change, nothing is
 * replaced or shown; a change that it forbids is FARM_ERROR_FORBIDDEN. */
bool deliver(const Launch *launch, const Record *record, GError **error);
