/* Makes a record for a launch's command from one of its kin's, where kin_proofs.h shows that to be exact. */
#pragma once

#include "client/launcher/launch.h"

/* The result is in the local store, holds here, and belongs to the caller; `*counter` says what it passed over. Without
 * a proof it is NULL, and the launch's `refusal` may say why. A record `from_farm` has its outputs fetched. */
Record *kin_record_derive(Launch *launch, const Record *record, bool from_farm, const char **counter);
