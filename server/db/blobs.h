/* Which namespace has shown that it holds which blob. With a bucket, each row has an object of its own there, so that
 * removing an old object can never hit a new upload of the same bytes. */
#pragma once

#include "server/db/db.h"

/* `used_at` may lie ahead, which holds the blob until then. It never moves back. Call blobs_add() in a transaction;
 * its `object` is NULL without a bucket, and is given up if the namespace has the blob already. */
bool blobs_add(Db *db, const char *namespace, const Digest *digest, int64_t size, const char *object, int64_t used_at,
               GError **error);
bool blobs_touch(Db *db, const char *namespace, const char *digest, int64_t used_at, GError **error);

/* The whole rows of those that the namespace has, as an object by digest. */
json_t *blobs_find(Db *db, const char *namespace, Words digests, size_t count, GError **error);
bool blobs_is_known(Db *db, const Digest *digest, bool *known, GError **error);
bool blobs_has_object(Db *db, const char *digest, const char *object, bool *known, GError **error);

/* Within a transaction: removes a whole row as it was read, and gives up its object. */
bool blobs_forget(Db *db, const json_t *row, GError **error);
bool blobs_set_object(Db *db, const json_t *row, const char *object, GError **error);

/* Whole rows: the least recently used first; and those after `row`, or the first for NULL, in the order of digests. */
json_t *blobs_oldest(Db *db, int64_t used_before, int64_t skip, int64_t count, GError **error);
json_t *blobs_after(Db *db, const json_t *row, GError **error);

/* Some of the objects that were given up, as rows with "object"; and the note that one has left the bucket. */
json_t *blobs_dead_objects(Db *db, GError **error);
bool blobs_forget_object(Db *db, const char *object, GError **error);

/* As "bytes", the sum of store_footprint() over all blobs, counting each once per namespace. */
json_t *blobs_footprint(Db *db, GError **error);

/* {"blobs", "bytes"} */
json_t *blobs_totals(Db *db, const char *namespace, GError **error);
