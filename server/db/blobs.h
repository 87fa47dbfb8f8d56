/* Which namespace has shown that it holds which blob. */
#pragma once

#include "server/db/db.h"

/* `used_at` may lie ahead, which holds the blob until then. It never moves back. */
bool blobs_record(Db *db, const char *namespace, const Digest *digest, int64_t size, int64_t used_at, GError **error);

/* "size" and "used_at", or JSON null. */
json_t *blobs_find(Db *db, const char *namespace, const Digest *digest, GError **error);
bool blobs_is_known(Db *db, const Digest *digest, bool *known, GError **error);

/* A NULL namespace stands for all. Sets `*last` to whether none has the blob any more. */
bool blobs_forget(Db *db, const char *namespace, const Digest *digest, bool *last, GError **error);

/* Whole rows, least recently used first; and the next distinct digests, in their order. */
json_t *blobs_oldest(Db *db, int64_t used_before, int64_t skip, int64_t count, GError **error);
json_t *blobs_after(Db *db, const char *digest, GError **error);

/* As "bytes", the sum of store_footprint() over all blobs, counting each once per namespace. */
json_t *blobs_footprint(Db *db, GError **error);

/* {"blobs", "bytes"} */
json_t *blobs_totals(Db *db, const char *namespace, GError **error);
