/* Registered workers and the toolchains that they offer; see common/project/toolchain.h.
 * A worker's id is the topic on which all its waiting slots are woken. */
#pragma once

#include "server/db/db.h"

/* A worker not heard from for this long gets no new lease. It is shorter than a lease lasts. */
#define WORKER_QUIET (10 * G_TIME_SPAN_SECOND)
/* After this long it offers nothing. */
#define WORKER_SILENCE (20 * G_TIME_SPAN_SECOND)

typedef struct {
    const char *id;
    const char *namespace;
    const char *public_key;
    const char *name;
    int64_t slots;
    const json_t *toolchains;
    int64_t memory; /* 0 if it does not say */
    bool draining;
} Registration;

/* Call these three within a transaction. */
bool workers_register(Db *db, const Registration *worker, GError **error);
bool workers_remove(Db *db, const char *id, GError **error);
bool workers_forget(Db *db, int64_t seen_before, GError **error);

/* A worker's row. Of the actions of that kind that it runs, "asked" is the memory that they name, and "plain" counts
 * those that name none. Fails with FARM_ERROR_GONE unless it is registered. */
json_t *workers_get(Db *db, const char *id, const char *kind, GError **error);
/* Notes that the worker was alive at that time. */
bool workers_touch(Db *db, const char *id, int64_t seen_at, GError **error);

/* At a daemon's start: those that were alive when the farm stopped offer their toolchains until they have had time to
 * call. */
bool workers_forgive(Db *db, GError **error);

/* Withdraws the fingerprints of a key's workers until they register again. */
bool workers_distrust(Db *db, const char *public_key, GError **error);

/* Live workers, with "busy", "memory" and "draining"; and their toolchains, as "worker_id", "selector", "fingerprint"
 * and "toolchain". */
json_t *workers_list(Db *db, const char *namespace, GError **error);
json_t *workers_offers(Db *db, const char *namespace, GError **error);
/* The distinct ones among those, as "fingerprint", "toolchain" and its "contents". */
json_t *workers_toolchains(Db *db, const char *namespace, GError **error);
/* What live workers offer, once for all that are alike: "selector", "fingerprint", "runs", "draining", the largest
 * "memory" and the sum of their "slots". For a `selector` only that; for NULL all, each with its "toolchain". */
json_t *workers_distinct_offers(Db *db, const char *namespace, const char *selector, int64_t now, GError **error);
