/* Whether the farm's result is what running the command here and now would give. */
#pragma once

#include "client/launcher/launch.h"

/* Why the command cannot leave this machine, or NULL. Sets `*counter` to the reason's counter. The caller owns it. */
char *fit_command(const Launch *launch, const char **counter);
extern const char fit_native_reason[];

/* Whether the record is of this command, and its observation holds; see observation_holds(). */
bool fit_holds(const Launch *launch, const Record *record, GArray *differences, GHashTable *links);

bool fit_observation_holds(const Launch *launch, const GArray *seen, GArray *differences, GHashTable *links);
/* For an entry of the kind SEEN_ON_PATH, with the launch as its context. */
bool fit_finds(const Seen *seen, const void *launch);

/* For a record that was kept: whether its toolchain is still on offer, and its messages suit this terminal; and that
 * with fit_holds(). */
bool fit_may_serve(const Launch *launch, const Record *record);
bool fit_reusable(const Launch *launch, const Record *record, GHashTable *links);

/* Why a result that holds may still differ from the local compiler's, or NULL. The caller owns it. */
char *fit_result(const Launch *launch, const Record *record);
