/* Which namespace has shown that it holds which blob. */
#pragma once

#include "server/db/db.h"

bool blobs_record(Db *db, const char *namespace, const Digest *digest, int64_t size, GError **error);

/* Sets `*size`, to -1 where the namespace has no such blob, and notes the use. */
bool blobs_use(Db *db, const char *namespace, const Digest *digest, int64_t *size, GError **error);

/* {"blobs", "bytes"} */
json_t *blobs_totals(Db *db, const char *namespace, GError **error);
