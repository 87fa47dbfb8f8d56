/* The part of an entry that a restore is asked for. */
#pragma once

#include "common/base/text.h"
#include "common/content/archive_index.h"

/* Those of `items`, an array of ArchiveItem, that are among `paths` or below them; all of them where there are no
 * `paths`. Of a file with several names, the first that is chosen stands for the file. A path that holds nothing is an
 * error. The caller owns the result, which borrows what `items` does. */
GArray *choice_make(const GArray *items, Words paths, GError **error);
