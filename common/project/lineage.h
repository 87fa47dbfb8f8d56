/* Names for a compile that outlast edits to its files and its flags; see server/db/units.h. Any thread may call these.
 * The lists are of paths. */
#pragma once

#include "common/base/text.h"
#include "common/content/digest.h"

Digest lineage_of(const char *tool, Words sources);
Digest lineage_place(const char *directory, Words outputs);
