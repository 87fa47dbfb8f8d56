/* The databases that use one prefix of a bucket, so that none deletes what another needs.
 *
 * An object's name holds the tag of the database that wrote it. Each database is a member, with a card in the bucket
 * that lists the tags that its records may name. A restored database knows itself by having another identity than the
 * one that joined, or by being behind its card. It then joins anew, with the tags that it came with and a new one.
 * An object is deleted only by a member, and only while no other's card has its tag.
 *
 * Any thread may call these, outside a transaction.
 */
#pragma once

#include "server/db/db.h"
#include "server/store/bucket.h"

#define ROSTER_RENEWAL_SECONDS 5

/* Joins if need be, writes the card, and tells the bucket which tag to write with. */
bool roster_renew(Db *db, Bucket *bucket, GError **error);

/* Has `to`, which is a copy of `from` that replaces it, go on as the same member. */
bool roster_carry_over(Db *from, Db *to, GError **error);

/* Fails where a member with blobs on record finds nothing at all in the bucket, which is then likely the wrong one. */
bool roster_check_bucket(Db *db, Bucket *bucket, GError **error);

/* Removes the card of a database that is gone for good, and takes over its objects. */
bool roster_retire(Db *db, Bucket *bucket, const char *member, GError **error);

/* The roster at one moment. Reading it changes nothing. The caller owns it. */
typedef struct Roster Roster;
Roster *roster_read(Db *db, Bucket *bucket, GError **error);
void roster_free(Roster *roster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Roster, roster_free)

/* For an object that this database has given up; and for one that it has no record of. */
bool roster_may_delete(const Roster *roster, const char *object);
bool roster_may_delete_stray(const Roster *roster, const char *object);

/* A sentence about each other member, with the remedy, as a text list that the caller owns. */
GPtrArray *roster_describe_others(Db *db, Bucket *bucket, GError **error);
