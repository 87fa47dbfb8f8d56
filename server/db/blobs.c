#include "server/db/blobs.h"

#include "common/content/store.h"

bool blobs_claim(Db *db, const char *namespace, const char *party, const char *digest, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO blob_claims SELECT $1, $2, $3 FROM blobs WHERE digest = $1 AND namespace = $2"
                  " AND party <> $3 ON CONFLICT DO NOTHING",
                  TEXT(digest), TEXT(namespace), TEXT(party));
}

bool blobs_add(Db *db, const NewBlob *blob, GError **error)
{
    const char *digest = blob->digest, *namespace = blob->namespace;
    return db_run(db, error,
                  "INSERT INTO blob_totals (party, blobs, bytes, footprint) SELECT $5, 1, $3, $4"
                  " WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE digest = $1 AND namespace = $2)"
                  " ON CONFLICT (party) DO UPDATE SET blobs = blob_totals.blobs + 1,"
                  " bytes = blob_totals.bytes + $3, footprint = blob_totals.footprint + $4",
                  TEXT(digest), TEXT(namespace), INT(blob->size), INT(store_footprint(blob->size)),
                  TEXT(blob->party)) &&
           (!blob->object ||
            db_run(db, error, "INSERT INTO dead_objects SELECT $3 FROM blobs WHERE digest = $1 AND namespace = $2",
                   TEXT(digest), TEXT(namespace), TEXT(blob->object))) &&
           blobs_claim(db, namespace, blob->party, digest, error) &&
           db_run(db, error,
                  "INSERT INTO blobs (digest, namespace, size, used_at, object, party) VALUES ($1, $2, $3, $4, $5, $6)"
                  " ON CONFLICT (digest, namespace) DO UPDATE SET used_at = $4 WHERE blobs.used_at < $4",
                  TEXT(digest), TEXT(namespace), INT(blob->size), INT(blob->used_at), TEXT(blob->object),
                  TEXT(blob->party));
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

bool blobs_is_known(Db *db, const char *digest, const char *object, bool *known, GError **error)
{
    g_autoptr(json_t) blob =
        db_row(db, error, "SELECT size FROM blobs WHERE digest = $1 AND ($2 IS NULL OR object = $2) LIMIT 1",
               TEXT(digest), TEXT(object));
    *known = !json_is_null(blob);
    return blob;
}

static bool charge(Db *db, const char *party, int sign, int64_t size, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO blob_totals (party, blobs, bytes, footprint) VALUES ($1, $2, $3, $4)"
                  " ON CONFLICT (party) DO UPDATE SET blobs = blob_totals.blobs + $2,"
                  " bytes = blob_totals.bytes + $3, footprint = blob_totals.footprint + $4",
                  TEXT(party), INT(sign), INT(sign * size), INT(sign * store_footprint(size)));
}

bool blobs_forget(Db *db, const json_t *row, GError **error)
{
    const char *digest = json_text(row, "digest"), *namespace = json_text(row, "namespace"),
               *object = json_text(row, "object");
    g_autoptr(json_t) gone =
        db_row(db, error,
               "DELETE FROM blobs WHERE digest = $1 AND namespace = $2 AND COALESCE(object, '') = $3 RETURNING party",
               TEXT(digest), TEXT(namespace), TEXT(object ? object : ""));
    if (!json_is_object(gone))
        return gone;
    return charge(db, json_text(gone, "party"), -1, json_int(row, "size"), error) &&
           db_run(db, error, "DELETE FROM blob_claims WHERE digest = $1 AND namespace = $2", TEXT(digest),
                  TEXT(namespace)) &&
           (!object || db_run(db, error, "INSERT INTO dead_objects VALUES ($1)", TEXT(object)));
}

bool blobs_hand_over(Db *db, const json_t *row, GError **error)
{
    const char *digest = json_text(row, "digest"), *namespace = json_text(row, "namespace"),
               *heir = json_text(row, "heir");
    int64_t size = json_int(row, "size");
    return charge(db, json_text(row, "party"), -1, size, error) && charge(db, heir, 1, size, error) &&
           db_run(db, error, "UPDATE blobs SET party = $3 WHERE digest = $1 AND namespace = $2", TEXT(digest),
                  TEXT(namespace), TEXT(heir)) &&
           db_run(db, error, "DELETE FROM blob_claims WHERE digest = $1 AND namespace = $2 AND party = $3",
                  TEXT(digest), TEXT(namespace), TEXT(heir));
}

bool blobs_set_object(Db *db, const json_t *row, const char *object, GError **error)
{
    return db_run(db, error, "UPDATE blobs SET object = $3 WHERE digest = $1 AND namespace = $2",
                  TEXT(json_text(row, "digest")), TEXT(json_text(row, "namespace")), TEXT(object));
}

json_t *blobs_oldest(Db *db, const char *party, const UseRange *range, int64_t count, GError **error)
{
    return db_rows(db, error,
                   "SELECT *, (SELECT party FROM blob_claims WHERE digest = blobs.digest"
                   " AND namespace = blobs.namespace LIMIT 1) AS heir FROM blobs"
                   " WHERE party = $1 AND used_at >= $2 AND used_at < $3 ORDER BY used_at LIMIT $4 OFFSET $5",
                   TEXT(party), INT(range->from), INT(range->before), INT(count), INT(range->skip));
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

bool blobs_spare_object(Db *db, const char *object, GError **error)
{
    return db_run(db, error, "INSERT INTO spared_objects VALUES ($1) ON CONFLICT DO NOTHING", TEXT(object)) &&
           blobs_forget_object(db, object, error);
}

bool blobs_reconsider_spared(Db *db, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction &&
           db_run(db, error,
                  "INSERT INTO dead_objects SELECT object FROM spared_objects WHERE TRUE ON CONFLICT DO NOTHING") &&
           db_run(db, error, "DELETE FROM spared_objects") && db_commit(transaction, error);
}

json_t *blobs_footprint(Db *db, GError **error)
{
    return db_row(db, error, "SELECT CAST(SUM(footprint) AS BIGINT) AS bytes FROM blob_totals");
}

json_t *blobs_footprint_of(Db *db, const char *party, GError **error)
{
    return db_row(db, error, "SELECT footprint AS bytes FROM blob_totals WHERE party = $1", TEXT(party));
}

json_t *blobs_parties(Db *db, GError **error)
{
    return db_rows(db, error,
                   "SELECT party, footprint AS size,"
                   " (SELECT MIN(used_at) FROM blobs WHERE party = blob_totals.party) AS oldest FROM blob_totals"
                   " WHERE blobs > 0");
}

json_t *blobs_totals(Db *db, const char *namespace, GError **error)
{
    /* '0' follows '/'. */
    return db_row(db, error,
                  "SELECT CAST(COALESCE(SUM(blobs), 0) AS BIGINT) AS blobs, CAST(COALESCE(SUM(bytes), 0) AS BIGINT) AS"
                  " bytes FROM blob_totals WHERE party >= $1 || '/' AND party < $1 || '0'",
                  TEXT(namespace));
}
