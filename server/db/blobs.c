#include "server/db/blobs.h"

/* Noting every use would turn each read into a write. */
#define USE_PRECISION (60 * G_TIME_SPAN_SECOND)

bool blobs_record(Db *db, const char *namespace, const Digest *digest, int64_t size, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO blobs (digest, namespace, size, used_at) VALUES ($1, $2, $3, $4)"
                  " ON CONFLICT (digest, namespace) DO UPDATE SET used_at = $4",
                  TEXT(digest->hex), TEXT(namespace), INT(size), INT(g_get_real_time()));
}

bool blobs_use(Db *db, const char *namespace, const Digest *digest, int64_t *size, GError **error)
{
    g_autoptr(json_t) blob = db_row(db, error, "SELECT size, used_at FROM blobs WHERE digest = $1 AND namespace = $2",
                                    TEXT(digest->hex), TEXT(namespace));
    *size = json_is_object(blob) ? json_int(blob, "size") : -1;
    if (*size >= 0 && g_get_real_time() - json_int(blob, "used_at") > USE_PRECISION)
        return blobs_record(db, namespace, digest, *size, error);
    return blob;
}

json_t *blobs_totals(Db *db, const char *namespace, GError **error)
{
    return db_row(
        db, error,
        "SELECT COUNT(*) AS blobs, CAST(COALESCE(SUM(size), 0) AS BIGINT) AS bytes FROM blobs WHERE namespace = $1",
        TEXT(namespace));
}
