/* The variables that a run may have read beside its command's, which are those that its compiler's traits name.
 *
 * No system call shows that. So a wrapper, a plug-in or an unknown program is taken to read each variable whose name it
 * holds, or the first part of whose name it holds by itself, as Open MPI holds the "OMPI" of OMPI_CC.
 */
#pragma once

#include "client/launcher/launch.h"

/* Those that are set now, with their values; NULL for none. `seen` holds on this machine. The caller owns the map. */
GHashTable *variables_read_by(const Launch *launch, const UnitResult *result, const GArray *seen);

/* One that the record's run may have read, and had otherwise than it is now; or NULL. The caller owns it. */
char *variables_find_difference(const Launch *launch, const Record *record);
