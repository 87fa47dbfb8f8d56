/* Which namespace has shown that it holds which blob. With a bucket, each row has an object of its own there, so that
 * removing an old object can never hit a new upload of the same bytes.
 *
 * A row counts against one party of store/shares.h, at first the one that brought it. Others that hold the same blob
 * have a claim, by which it passes to them when that party gives it up.
 */
#pragma once

#include "server/db/db.h"

typedef struct {
    const char *namespace;
    const char *party;
    const char *digest;
    int64_t size;
    const char *object; /* NULL without a bucket; it is given up if the namespace has the blob already */
    int64_t used_at;    /* may lie ahead, which holds the blob until then; it never moves back */
} NewBlob;

/* Within a transaction. */
bool blobs_add(Db *db, const NewBlob *blob, GError **error);
bool blobs_claim(Db *db, const char *namespace, const char *party, const char *digest, GError **error);
bool blobs_touch(Db *db, const char *namespace, const char *digest, int64_t used_at, GError **error);

/* The whole rows of those that the namespace has, as an object by digest. */
json_t *blobs_find(Db *db, const char *namespace, Words digests, size_t count, GError **error);
/* In any namespace; and with that `object`, unless it is NULL. */
bool blobs_is_known(Db *db, const char *digest, const char *object, bool *known, GError **error);

/* Within a transaction: removes a whole row as it was read, and gives up its object. */
bool blobs_forget(Db *db, const json_t *row, GError **error);
bool blobs_set_object(Db *db, const json_t *row, const char *object, GError **error);

typedef struct {
    int64_t from, before;
    int64_t skip; /* how many to leave out at the start */
} UseRange;

/* A party's whole rows, the least recently used first. One that another party has a claim to names it as "heir". */
json_t *blobs_oldest(Db *db, const char *party, const UseRange *range, int64_t count, GError **error);
/* In the transaction that read the row: passes it to its heir. */
bool blobs_hand_over(Db *db, const json_t *row, GError **error);

/* The whole rows after `row`, or the first for NULL, in the order of digests. */
json_t *blobs_after(Db *db, const json_t *row, GError **error);

/* Some of the objects that were given up, as rows with "object"; and the note that one has left the bucket. */
json_t *blobs_dead_objects(Db *db, GError **error);
bool blobs_forget_object(Db *db, const char *object, GError **error);
/* Sets one aside that another database may need; and, outside a transaction, takes all of those up again. */
bool blobs_spare_object(Db *db, const char *object, GError **error);
bool blobs_reconsider_spared(Db *db, GError **error);

/* As "bytes", the sum of store_footprint() over all blobs, counting each once per namespace. */
json_t *blobs_footprint(Db *db, GError **error);
json_t *blobs_footprint_of(Db *db, const char *party, GError **error);
/* A row for each party, with "party", its footprint as "size", and the least `used_at` as "oldest". */
json_t *blobs_parties(Db *db, GError **error);

/* {"blobs", "bytes"} */
json_t *blobs_totals(Db *db, const char *namespace, GError **error);
