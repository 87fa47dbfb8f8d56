/* The worker's own programs that a job needs in any root: the launcher, and bash and ninja where the root has none.
 *
 * They are copied with their libraries and their loader into one folder, which a job sees at LAYOUT_LENT. Each name in
 * its bin/ is accelfarm-entry, which needs no library, and which starts the program of that name through that loader.
 */
#pragma once

#include "common/base/error.h"

/* Fills `folder`, which must not exist yet. */
bool lent_prepare(const char *folder, const char *launcher, GError **error);
