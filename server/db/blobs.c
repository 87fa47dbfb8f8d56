#include "server/db/blobs.h"

#include "common/store.h"

bool blobs_add(Db *db, const char *namespace, const Digest *digest, int64_t size, const char *object, int64_t used_at,
               GError **error)
{
    return db_run(db, error,
                  "INSERT INTO blob_totals (namespace, blobs, bytes, footprint) SELECT $2, 1, $3, $4"
                  " WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE digest = $1 AND namespace = $2)"
                  " ON CONFLICT (namespace) DO UPDATE SET blobs = blob_totals.blobs + 1,"
                  " bytes = blob_totals.bytes + $3, footprint = blob_totals.footprint + $4",
                  TEXT(digest->hex), TEXT(namespace), INT(size), INT(store_footprint(size))) &&
           (!object ||
            db_run(db, error, "INSERT INTO dead_objects SELECT $3 FROM blobs WHERE digest = $1 AND namespace = $2",
                   TEXT(digest->hex), TEXT(namespace), TEXT(object))) &&
           db_run(db, error,
                  "INSERT INTO blobs (digest, namespace, size, used_at, object) VALUES ($1, $2, $3, $4, $5)"
                  " ON CONFLICT (digest, namespace) DO UPDATE SET used_at = $4 WHERE blobs.used_at < $4",
                  TEXT(digest->hex), TEXT(namespace), INT(size), INT(used_at), TEXT(object));
}

bool blobs_touch(Db *db, const char *namespace, const char *digest, int64_t used_at, GError **error)
{
    /* The sum keeps a planner from taking the index of uses. */
    return db_run(db, error, "UPDATE blobs SET used_at = $3 WHERE digest = $1 AND namespace = $2 AND used_at + 0 < $3",
                  TEXT(digest), TEXT(namespace), INT(used_at));
}

json_t *blobs_find(Db *db, const char *namespace, Words digests, size_t count, GError **error)
{
    if (count != 1)
        return db_find_each(db, "SELECT * FROM blobs WHERE namespace = $33 AND digest IN " DB_EACH, digests, count,
                            DB_VALUES(TEXT(namespace)), error);
    g_autoptr(json_t) row = db_row(db, error, "SELECT * FROM blobs WHERE namespace = $1 AND digest = $2",
                                   TEXT(namespace), TEXT(digests[0]));
    return json_is_object(row) ? json_pack("{sO}", digests[0], row) : row ? json_object() : NULL;
}

bool blobs_is_known(Db *db, const Digest *digest, bool *known, GError **error)
{
    g_autoptr(json_t) blob = db_row(db, error, "SELECT size FROM blobs WHERE digest = $1 LIMIT 1", TEXT(digest->hex));
    *known = !json_is_null(blob);
    return blob;
}

bool blobs_has_object(Db *db, const char *digest, const char *object, bool *known, GError **error)
{
    g_autoptr(json_t) blob =
        db_row(db, error, "SELECT size FROM blobs WHERE digest = $1 AND object = $2", TEXT(digest), TEXT(object));
    *known = !json_is_null(blob);
    return blob;
}

bool blobs_forget(Db *db, const json_t *row, GError **error)
{
    const char *namespace = json_text(row, "namespace"), *object = json_text(row, "object");
    int64_t size = json_int(row, "size");
    g_autoptr(json_t) gone =
        db_row(db, error,
               "DELETE FROM blobs WHERE digest = $1 AND namespace = $2 AND COALESCE(object, '') = $3 RETURNING size",
               TEXT(json_text(row, "digest")), TEXT(namespace), TEXT(object ? object : ""));
    if (!json_is_object(gone))
        return gone;
    return db_run(db, error,
                  "UPDATE blob_totals SET blobs = blobs - 1, bytes = bytes - $2, footprint = footprint - $3"
                  " WHERE namespace = $1",
                  TEXT(namespace), INT(size), INT(store_footprint(size))) &&
           (!object || db_run(db, error, "INSERT INTO dead_objects VALUES ($1)", TEXT(object)));
}

bool blobs_set_object(Db *db, const json_t *row, const char *object, GError **error)
{
    return db_run(db, error, "UPDATE blobs SET object = $3 WHERE digest = $1 AND namespace = $2",
                  TEXT(json_text(row, "digest")), TEXT(json_text(row, "namespace")), TEXT(object));
}

json_t *blobs_oldest(Db *db, int64_t used_before, int64_t skip, int64_t count, GError **error)
{
    return db_rows(db, error, "SELECT * FROM blobs WHERE used_at < $1 ORDER BY used_at LIMIT $2 OFFSET $3",
                   INT(used_before), INT(count), INT(skip));
}

json_t *blobs_after(Db *db, const json_t *row, GError **error)
{
    return db_rows(db, error,
                   "SELECT * FROM blobs WHERE (digest, namespace) > ($1, $2) ORDER BY digest, namespace LIMIT 64",
                   TEXT(json_text_or(row, "digest", "")), TEXT(json_text_or(row, "namespace", "")));
}

json_t *blobs_dead_objects(Db *db, GError **error)
{
    return db_rows(db, error, "SELECT object FROM dead_objects LIMIT 64");
}

bool blobs_forget_object(Db *db, const char *object, GError **error)
{
    return db_run(db, error, "DELETE FROM dead_objects WHERE object = $1", TEXT(object));
}

json_t *blobs_footprint(Db *db, GError **error)
{
    return db_row(db, error, "SELECT CAST(SUM(footprint) AS BIGINT) AS bytes FROM blob_totals");
}

json_t *blobs_totals(Db *db, const char *namespace, GError **error)
{
    return db_row(db, error,
                  "SELECT CAST(COALESCE(SUM(blobs), 0) AS BIGINT) AS blobs, CAST(COALESCE(SUM(bytes), 0) AS BIGINT) AS"
                  " bytes FROM blob_totals WHERE namespace IN ($1, $1 || '/cache')",
                  TEXT(namespace));
}
