/* Registered workers and the toolchains that they offer; see common/toolchain.h. */
#pragma once

#include "server/db/db.h"

/* A worker not heard from for this long offers nothing. */
#define WORKER_SILENCE (20 * G_TIME_SPAN_SECOND)

typedef struct {
    const char *id;
    const char *namespace;
    const char *public_key;
    const char *name;
    int64_t slots;
    const json_t *toolchains;
} Registration;

/* Call these three within a transaction. */
bool workers_register(Db *db, const Registration *worker, GError **error);
bool workers_remove(Db *db, const char *id, GError **error);
bool workers_forget(Db *db, int64_t seen_before, GError **error);

/* Notes that the worker is alive. Fails with FARM_ERROR_GONE unless that key registered it. */
json_t *workers_touch(Db *db, const char *id, const char *public_key, GError **error);

/* Withdraws the fingerprints of a key's workers until they register again. */
bool workers_distrust(Db *db, const char *public_key, GError **error);

/* Live workers, with "busy"; and their toolchains, as "worker_id", "selector", "fingerprint" and "toolchain". */
json_t *workers_list(Db *db, const char *namespace, GError **error);
json_t *workers_offers(Db *db, const char *namespace, GError **error);
/* The distinct ones among those, as "fingerprint", "toolchain" and its "contents". */
json_t *workers_toolchains(Db *db, const char *namespace, GError **error);
/* The "slots" of all live workers that offer a selector. */
json_t *workers_capacity(Db *db, const char *namespace, const char *selector, GError **error);
