/* The records that are kept for units; see common/observe/record.h. Each is a Result with `record` and `blobs`.
 *
 * A lineage stands for a tool and the names of its sources, and a place for a folder and outputs. They find an earlier
 * run of what a user would call the same compile, after its command has changed.
 */
#pragma once

#include "server/db/actions.h"

/* Within a transaction. `action` has its request. The oldest records of its command make room. */
bool units_keep(Db *db, const Action *action, const Result *result, GError **error);

/* Newest first. */
GPtrArray *units_find(Db *db, const char *namespace, const Digest *key, GError **error);
/* Likewise those of other commands that were submitted with that kin; see client/launcher/kin.h. */
GPtrArray *units_find_kin(Db *db, const char *namespace, const char *kin, const Digest *key, GError **error);
/* Its `record` is empty where there is none. */
Result *units_find_earlier(Db *db, const char *namespace, const char *lineage, const char *place, GError **error);

/* Whether one more unit for that toolchain would have to wait, where its workers have so many slots. */
bool units_is_full(Db *db, const char *namespace, const char *selector, int64_t slots, bool *is_full, GError **error);

/* Notes that someone still waits for a unit's action: a job on `worker`, or for NULL anyone else. */
bool units_watch(Db *db, const char *action, const char *worker, GError **error);
/* Unfinished actions that nobody has waited for since then. */
GPtrArray *units_abandoned(Db *db, int64_t watched_before, GError **error);
/* Drops the actions, which only those who waited for them read. */
bool units_forget(Db *db, int64_t finished_before, GError **error);
