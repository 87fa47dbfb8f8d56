/* What a sandbox cannot stand in for. Each of these gives a sentence that says why, or NULL; the caller owns it. */
#pragma once

#include "client/launcher/launch.h"
#include "common/observe/record.h"

/* Why the command cannot leave this machine. Sets `*counter` to the reason's counter. */
char *fit_command(const Launch *launch, const char **counter);

/* Why a result whose observation holds may still differ from the local compiler's. NULL where there is none. */
char *fit_result(const Launch *launch, const Record *record);

extern const char fit_native_reason[];
