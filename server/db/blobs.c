#include "server/db/blobs.h"

#include "common/store.h"

bool blobs_record(Db *db, const char *namespace, const Digest *digest, int64_t size, int64_t used_at, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO blobs (digest, namespace, size, used_at) VALUES ($1, $2, $3, $4)"
                  " ON CONFLICT (digest, namespace) DO UPDATE SET used_at = $4 WHERE blobs.used_at < $4",
                  TEXT(digest->hex), TEXT(namespace), INT(size), INT(used_at));
}

json_t *blobs_find(Db *db, const char *namespace, const Digest *digest, GError **error)
{
    return db_row(db, error, "SELECT size, used_at FROM blobs WHERE digest = $1 AND namespace = $2", TEXT(digest->hex),
                  TEXT(namespace));
}

bool blobs_is_known(Db *db, const Digest *digest, bool *known, GError **error)
{
    g_autoptr(json_t) blob = db_row(db, error, "SELECT size FROM blobs WHERE digest = $1 LIMIT 1", TEXT(digest->hex));
    *known = !json_is_null(blob);
    return blob;
}

bool blobs_forget(Db *db, const char *namespace, const Digest *digest, bool *last, GError **error)
{
    bool known = true;
    bool done = db_run(db, error, "DELETE FROM blobs WHERE digest = $1 AND namespace = COALESCE($2, namespace)",
                       TEXT(digest->hex), TEXT(namespace)) &&
                blobs_is_known(db, digest, &known, error);
    *last = !known;
    return done;
}

json_t *blobs_oldest(Db *db, int64_t used_before, int64_t skip, int64_t count, GError **error)
{
    return db_rows(db, error, "SELECT * FROM blobs WHERE used_at < $1 ORDER BY used_at LIMIT $2 OFFSET $3",
                   INT(used_before), INT(count), INT(skip));
}

json_t *blobs_after(Db *db, const char *digest, GError **error)
{
    return db_rows(db, error, "SELECT DISTINCT digest FROM blobs WHERE digest > $1 ORDER BY digest LIMIT 1000",
                   TEXT(digest));
}

json_t *blobs_footprint(Db *db, GError **error)
{
    return db_row(db, error, "SELECT CAST(SUM((size / $1 + 1) * $1) AS BIGINT) AS bytes FROM blobs", INT(STORE_BLOCK));
}

json_t *blobs_totals(Db *db, const char *namespace, GError **error)
{
    return db_row(db, error,
                  "SELECT COUNT(*) AS blobs, CAST(COALESCE(SUM(size), 0) AS BIGINT) AS bytes FROM blobs WHERE "
                  "namespace IN ($1, $1 || '/cache')",
                  TEXT(namespace));
}
