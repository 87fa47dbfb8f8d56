/* The part of actions.h that is about jobs' kept results. */
#include "server/db/actions.h"

#define ON_CONFLICT                                                                                                    \
    " ON CONFLICT (namespace, request_key, fingerprint) DO UPDATE SET action_id = excluded.action_id,"                 \
    " family = excluded.family, kept_at = excluded.kept_at"
#define COLUMNS "action_id AS id, 'succeeded' AS state, request_key, fingerprint, result_json"

bool results_keep(Db *db, const Action *action, const char *fingerprint, const Digest *family, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO results (namespace, request_key, fingerprint, action_id, family, kept_at)"
                  " VALUES ($1, $2, $3, $4, $5, $6)" ON_CONFLICT,
                  TEXT(action->namespace), TEXT(action->request_key.hex), TEXT(fingerprint), TEXT(action->id),
                  TEXT(family->hex), INT(g_get_real_time()));
}

bool results_share(Db *db, const char *namespace, const Digest *request_key, const char *fingerprint, const char *id,
                   bool in_family, bool *was_kept, GError **error)
{
    g_autoptr(json_t) rows = db_rows(
        db, error,
        "INSERT INTO results (namespace, request_key, fingerprint, action_id, family, kept_at)"
        " SELECT namespace, $2, $3, action_id, CASE WHEN CAST($5 AS BIGINT) <> 0 THEN MAX(family) END, $6 FROM results"
        " WHERE namespace = $1 AND action_id = $4 GROUP BY namespace, action_id" ON_CONFLICT " RETURNING action_id",
        TEXT(namespace), TEXT(request_key->hex), TEXT(fingerprint), TEXT(id), INT(in_family), INT(g_get_real_time()));
    *was_kept = json_array_size(rows) > 0;
    return rows;
}

GPtrArray *results_find(Db *db, const char *namespace, const Digest *request_key, GError **error)
{
    return db_list(db, error, &action_shape,
                   "SELECT " COLUMNS " FROM results JOIN action_bodies USING (action_id)"
                   " WHERE namespace = $1 AND request_key = $2",
                   TEXT(namespace), TEXT(request_key->hex));
}

GPtrArray *results_find_family(Db *db, const char *namespace, const Digest *request_key, const Digest *family,
                               int64_t most, GError **error)
{
    return db_list(db, error, &action_shape,
                   "SELECT " COLUMNS " FROM ("
                   " SELECT * FROM (SELECT 0 AS place, * FROM results WHERE namespace = $1 AND request_key = $2"
                   "  AND kept_at IS NOT NULL ORDER BY kept_at DESC LIMIT $4) AS equal UNION ALL"
                   " SELECT * FROM (SELECT 1 AS place, * FROM results WHERE namespace = $1 AND family = $3"
                   "  AND request_key <> $2 ORDER BY kept_at DESC LIMIT $4) AS alike"
                   ") AS found JOIN action_bodies USING (action_id) ORDER BY place, kept_at DESC",
                   TEXT(namespace), TEXT(request_key->hex), TEXT(family->hex), INT(most));
}

json_t *results_count(Db *db, const char *namespace, GError **error)
{
    return db_row(db, error, "SELECT COUNT(DISTINCT action_id) AS results FROM results WHERE namespace = $1",
                  TEXT(namespace));
}
