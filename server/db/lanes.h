/* The queue's lanes. One holds a key's unfinished actions that have the same needs, so that choosing what to run next
 * looks at a few lanes and never at the queue.
 *
 * Besides the members of Lane, a row has the counts "queued" and "running", which actions.c keeps; "served_at", when
 * it last gave a lease; "held_by", a worker that is making room for it; and "lacking_since", which is 0 while some
 * worker could serve it. Call whatever writes within a transaction.
 */
#pragma once

#include "server/db/db.h"

typedef struct {
    const char *namespace;
    const char *kind;
    const char *selector;
    const char *wanted; /* how a worker's fingerprint must start */
    const char *owner;  /* the public key whose share it uses */
    const json_t *need; /* see below */
    bool testable;      /* some worker can run its test, so no other gets it */
    int64_t slots;      /* of all workers with its toolchain */
} Lane;

/* Makes the lane if it is new, and gives its id. The caller owns it. */
char *lanes_open(Db *db, const Lane *lane, GError **error);
/* The topic on which one waiting slot hears of work for a toolchain. The caller owns it. */
char *lanes_topic(const char *namespace, const char *kind, const char *selector);
/* `lane` is a lane's row, or an action's. */
void lanes_announce(Db *db, const json_t *lane);

json_t *lanes_get(Db *db, const char *id, GError **error);
json_t *lanes_list(Db *db, GError **error);
/* For each toolchain of a worker's row: "selector", "fingerprint" and "runs", with each lane in use for it, or none. */
json_t *lanes_for_worker(Db *db, const json_t *worker, const char *kind, GError **error);

/* Adds to the counts. */
bool lanes_count(Db *db, const char *id, int64_t queued, int64_t running, GError **error);
/* Notes a lease, which also ends the lane's hold. */
bool lanes_note_served(Db *db, const json_t *lane, GError **error);
/* A NULL worker ends the hold. */
bool lanes_hold(Db *db, const json_t *lane, const char *worker, GError **error);
bool lanes_note_offers(Db *db, const char *id, bool testable, int64_t slots, int64_t lacking_since, GError **error);
bool lanes_remove(Db *db, const char *id, GError **error);
