/* Registered workers and the toolchains that they offer; see common/project/toolchain.h.
 * A worker's id is the topic on which all its waiting slots are woken. */
#pragma once

#include "server/db/db.h"

/* A worker not heard from for this long gets no new lease. It is shorter than a lease lasts. */
#define WORKER_QUIET (10 * G_TIME_SPAN_SECOND)
/* After this long it offers nothing. */
#define WORKER_SILENCE (20 * G_TIME_SPAN_SECOND)

typedef struct {
    const char *id, *namespace, *public_key, *name;
    int64_t slots;
    const json_t *toolchains; /* only for registering */
    int64_t memory;           /* 0 if it does not say */
    bool draining;

    /* From workers_get(). Of the actions that it runs, `asked` is the memory that they name, and `plain` counts those
     * that name none. */
    int64_t seen_at, asked, plain;
    /* Likewise: the memory expected of all its actions; and of those of the kind that hold a slot, their number, and
     * the sum and the largest of theirs. */
    int64_t expected, peers, peers_expected, largest;
} Worker;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Worker, shape_unref)

/* What matching reads of a toolchain. */
typedef struct {
    const char *target;
    Words archs, features, runs;
} Abilities;
extern const Shape abilities_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Abilities, shape_unref)

/* One toolchain, as all live workers that are alike offer it. */
typedef struct {
    const char *selector, *fingerprint;
    Words runs; /* the hardware that they have for tests */
    bool draining;
    int64_t memory; /* the largest */
    int64_t slots;  /* the sum */
    const json_t *toolchain;
    const Abilities *abilities; /* of `toolchain` */
} Offer;
extern const Shape offer_shape;

/* Call these three within a transaction. */
bool workers_register(Db *db, const Worker *worker, GError **error);
bool workers_remove(Db *db, const char *id, GError **error);
bool workers_forget(Db *db, int64_t seen_before, GError **error);

/* Counts the actions of that kind, or for NULL all. Fails with FARM_ERROR_GONE unless it is registered. */
Worker *workers_get(Db *db, const char *id, const char *kind, GError **error);
/* Notes that the worker was alive at that time. */
bool workers_touch(Db *db, const char *id, int64_t seen_at, GError **error);

/* At a daemon's start: those that were alive when the farm stopped offer their toolchains until they have had time to
 * call. */
bool workers_forgive(Db *db, GError **error);

/* Withdraws the fingerprints of a key's workers until they register again. */
bool workers_distrust(Db *db, const char *public_key, GError **error);

/* For views. Those that fell silent without leaving, until they are forgotten. */
json_t *workers_lost(Db *db, const char *namespace, GError **error);
/* Live workers, with the "jobs", "units" and "passes" that they run, their "busy" slots, "memory", "memory_in_use" and
 * "draining"; and their toolchains, as "worker_id" and "toolchain". */
json_t *workers_list(Db *db, const char *namespace, GError **error);
json_t *workers_offers(Db *db, const char *namespace, GError **error);
/* The distinct ones among those, as "fingerprint", "toolchain" and its "contents". */
json_t *workers_toolchains(Db *db, const char *namespace, GError **error);
/* A list of Offer. For a `selector` only those; for NULL all, and only then with `toolchain` and `abilities`. */
GPtrArray *workers_distinct_offers(Db *db, const char *namespace, const char *selector, int64_t now, GError **error);

/* Rows of "name", "memory", "draining" and "free" slots of that kind, for the workers that hold an environment. */
json_t *workers_holding(Db *db, const char *namespace, const char *environment, const char *kind, GError **error);
