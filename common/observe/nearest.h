/* Chooses the earlier run that a miss is explained by. The newest is often not it: an edit may have been reverted
 * since, or be a colleague's. Any thread may call these. */
#pragma once

#include "common/observe/explain.h"

/* Of `records`, the one that differs least from `now`, or NULL where none is of the same source. It is borrowed.
 * Sets "compared_with" in `report` to words that say which it is. */
const Record *nearest_choose(const GPtrArray *records, const Record *now, json_t *report);
