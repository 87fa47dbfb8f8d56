/* A launcher's calls to the farm. What arrives is checked against the farm's key, and lands in the local cache's store.
 */
#pragma once

#include "client/launcher/launch.h"
#include "common/net/reply.h"

/* Sets the launch's `config` and `api`. Nothing is sent yet. */
bool remote_connect(Launch *launch, GError **error);

/* From now on, calls wait for a farm that restarts, unless the local compiler can stand in. */
void remote_be_patient(const Launch *launch);

/* A path in the cache folder that belongs to this farm and key. The caller owns it. */
char *remote_file(const Launch *launch, const char *name);

/* Whether the farm has lately kept a launcher waiting and then failed. One launcher at a time is told no, to try again.
 */
bool remote_is_slow_to_fail(const Launch *launch);
/* api_call(), noting how the farm fails. `error` must be given. */
GBytes *remote_call(const Launch *launch, const ApiCall *call, GError **error);

/* The records that the farm has for the command. The caller owns these three results. */
UnitReply *remote_lookup(const Launch *launch, GError **error);
Record *remote_record(const Launch *launch, const Vouched *vouched, GError **error);
/* Submits a unit with a batch of blobs, and waits for its record. Fails with FARM_ERROR_CONFLICT, and sets the launch's
 * `slot`, where it would have to wait for the farm, and a core of this machine is free. */
Record *remote_run(Launch *launch, json_t *request, const GString *enclosed, GError **error);

/* Downloads the outputs that the store lacks. */
bool remote_fetch(const Launch *launch, const Record *record, GError **error);
