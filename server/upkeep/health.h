/* Whether this daemon can do its work, by the latest probes. Any thread may call any function except health_free(). */
#pragma once

#include "server/store/storage.h"

typedef struct Health Health;

/* Borrows `storage`; `folder` is its store's. The caller owns the result. */
Health *health_new(const Storage *storage, const char *folder, GError **error);
void health_free(Health *health);

/* Each writes a little. Call each on one thread only: the first to the database and the folder, the second to the
 * bucket. */
bool health_probe_state(Health *health, GError **error);
bool health_probe_bucket(Health *health, GError **error);

/* False while the latest of a probe has failed, or hangs. It never waits. */
bool health_is_good(const Health *health);
