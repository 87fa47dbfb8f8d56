/* What compiles have taken, by their lineage and place (see units.h) and the target of their toolchain. */
#pragma once

#include "server/db/actions.h"

/* That of the same place, or else the latest of the lineage. The caller owns it. */
Cost *costs_find(Db *db, const char *namespace, const char *selector, const char *lineage, const char *place,
                 GError **error);
/* Within a transaction. `action` has its request. */
bool costs_note(Db *db, const Action *action, const Cost *cost, GError **error);
bool costs_forget(Db *db, int64_t noted_before, GError **error);
