/* The queue's lanes. One holds a key's unfinished actions that have the same needs, so that choosing what to run next
 * looks at a few lanes and never at the queue.
 *
 * Call whatever writes within a transaction. The caller owns what is returned.
 */
#pragma once

#include "server/db/workers.h"

/* What an action asks of a worker. Any field may be zero. */
typedef struct {
    int64_t memory;
    Words test; /* the hardware, of which its test needs any one */
    /* A job has these until its toolchain is chosen. */
    const char *target, *toolchain, *feature;
    Words archs;
    const char *machine; /* of its environment, which stands for its toolchain */
    /* It keeps these, which an action with an environment has. The second is its target, which its selector lacks. */
    const char *environment, *built_for;
    bool is_pass; /* of a compile that has begun */
} Need;
extern const Shape need_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Need, shape_unref)

typedef struct {
    const char *namespace, *kind, *selector;
    const char *wanted; /* how a worker's fingerprint must start */
    const char *owner;  /* the public key whose share it uses */
    const Need *need;
    bool testable; /* some worker can run its test, so no other gets it */
    int64_t slots; /* of all workers with its toolchain */

    /* Only a lane that was read has these. */
    const char *id;
    int64_t queued, running; /* actions.c keeps them */
    int64_t served_at;       /* when it last gave a lease */
    const char *held_by;     /* a worker that is making room for it */
    int64_t lacking_since;   /* 0 while some worker could serve it */
    const char *fingerprint; /* from lanes_for_worker(), as in that worker's Offer */
    Words runs;              /* likewise */
} Lane;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lane, shape_unref)

/* Makes the lane if it is new, and gives its id. */
char *lanes_open(Db *db, const Lane *lane, GError **error);
/* The topic on which one waiting slot hears of work for a toolchain. */
char *lanes_topic(const char *namespace, const char *kind, const char *selector);
void lanes_announce(Db *db, const char *namespace, const char *kind, const char *selector);
/* The same for news that a worker may have room for more. */
char *lanes_room_topic(const char *worker, const char *kind);
void lanes_announce_room(Db *db, const char *worker);

/* Its `id` is NULL where there is none. */
Lane *lanes_get(Db *db, const char *id, GError **error);
GPtrArray *lanes_list(Db *db, GError **error);
/* The lanes of each of a worker's toolchains. For one that has none, there is an empty lane without an `id`. */
GPtrArray *lanes_for_worker(Db *db, const Worker *worker, const char *kind, GError **error);

/* A row for each lane and state that has actions: "kind", "selector", "need", "state" and "count". */
json_t *lanes_count_open(Db *db, const char *namespace, GError **error);

/* Adds to the counts. */
bool lanes_count(Db *db, const char *id, int64_t queued, int64_t running, GError **error);
/* Notes a lease, which also ends the lane's hold. */
bool lanes_note_served(Db *db, const Lane *lane, GError **error);
/* A NULL worker ends the hold. */
bool lanes_hold(Db *db, const Lane *lane, const char *worker, GError **error);
bool lanes_note_offers(Db *db, const char *id, bool testable, int64_t slots, int64_t lacking_since, GError **error);
bool lanes_remove(Db *db, const char *id, GError **error);
