/* The worker's own programs that a job needs in any root: the launcher, and bash and ninja where the root has none.
 *
 * They are copied into one folder as a bundle (common/base/bundle.h), which a job sees at LAYOUT_LENT.
 */
#pragma once

#include "common/base/error.h"

/* Fills `folder`, which must not exist yet. */
bool lent_prepare(const char *folder, const char *launcher, GError **error);
