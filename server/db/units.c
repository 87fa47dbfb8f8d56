#include "server/db/units.h"

#define RECORDS_PER_COMMAND 16
#define KIN_PER_LOOKUP 4

bool units_keep(Db *db, const Action *action, const Result *result, GError **error)
{
    const char *namespace = action->namespace;
    const json_t *request = action->request;
    g_autoptr(json_t) blobs = json_from_words(result->blobs);
    Digest key = json_canonical_digest(json_object_get(request, "command"));
    return db_run(db, error,
                  "INSERT INTO unit_records (namespace, command_key, record, blobs_json, lineage, place, kept_at,"
                  " worker_name, key_name, kin)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING",
                  TEXT(namespace), TEXT(key.hex), TEXT(result->record.hex), JSON(blobs),
                  TEXT(json_text(request, "lineage")), TEXT(json_text(request, "place")), INT(g_get_real_time()),
                  TEXT(action->worker_name), TEXT(json_text(request, "key")), TEXT(json_text(request, "kin"))) &&
           db_run(db, error,
                  "DELETE FROM unit_records WHERE namespace = $1 AND command_key = $2 AND record NOT IN"
                  " (SELECT record FROM unit_records WHERE namespace = $1 AND command_key = $2 ORDER BY kept_at DESC "
                  "LIMIT $3)",
                  TEXT(namespace), TEXT(key.hex), INT(RECORDS_PER_COMMAND));
}

GPtrArray *units_find(Db *db, const char *namespace, const Digest *key, GError **error)
{
    return db_list(
        db, error, &result_shape,
        "SELECT record, blobs_json FROM unit_records WHERE namespace = $1 AND command_key = $2 ORDER BY kept_at DESC",
        TEXT(namespace), TEXT(key->hex));
}

GPtrArray *units_find_kin(Db *db, const char *namespace, const char *kin, const Digest *key, GError **error)
{
    return db_list(db, error, &result_shape,
                   "SELECT record FROM unit_records WHERE namespace = $1 AND kin = $2 AND command_key <> $3"
                   " ORDER BY kept_at DESC LIMIT $4",
                   TEXT(namespace), TEXT(kin), TEXT(key->hex), INT(KIN_PER_LOOKUP));
}

bool units_is_full(Db *db, const char *namespace, const char *selector, int64_t slots, bool *is_full, GError **error)
{
    g_autoptr(json_t) row =
        db_row(db, error,
               "SELECT (SELECT CAST(COALESCE(SUM(queued), 0) AS BIGINT) FROM lanes JOIN lane_counts ON lane_id = id"
               " WHERE namespace = $1 AND kind = 'unit' AND selector = $2)"
               " + (SELECT COUNT(*) FROM actions WHERE state = 'running' AND kind = 'unit' AND lent = 0"
               " AND namespace = $1"
               " AND worker_id IN (SELECT worker_id FROM toolchains WHERE selector = $2)) AS taken",
               TEXT(namespace), TEXT(selector));
    *is_full = json_int(row, "taken") >= slots;
    return row;
}

Result *units_find_earlier(Db *db, const char *namespace, const char *lineage, const char *place, GError **error)
{
    return db_one(
        db, error, &result_shape,
        "SELECT record FROM (SELECT record, place, kept_at FROM unit_records WHERE namespace = $1 AND lineage = $2"
        " ORDER BY kept_at DESC LIMIT 200) AS recent ORDER BY place = $3 DESC, kept_at DESC LIMIT 1",
        TEXT(namespace), TEXT(lineage), TEXT(place));
}

bool units_watch(Db *db, const char *action, const char *worker, GError **error)
{
    return db_run(db, error, "UPDATE actions SET watched_at = $1, watched_by = COALESCE($2, watched_by) WHERE id = $3",
                  INT(g_get_real_time()), TEXT(worker), TEXT(action));
}

GPtrArray *units_abandoned(Db *db, int64_t watched_before, GError **error)
{
    return db_list(db, error, &action_shape,
                   "SELECT * FROM actions WHERE finished_at IS NULL AND kind = 'unit' AND watched_at < $1",
                   INT(watched_before));
}

bool units_forget(Db *db, int64_t finished_before, GError **error)
{
    return db_run(db, error,
                  "DELETE FROM action_bodies WHERE action_id IN (SELECT id FROM actions WHERE kind = 'unit' AND "
                  "finished_at < $1)",
                  INT(finished_before)) &&
           db_run(
               db, error,
               "DELETE FROM logs WHERE action_id IN (SELECT id FROM actions WHERE kind = 'unit' AND finished_at < $1)",
               INT(finished_before)) &&
           db_run(db, error, "DELETE FROM actions WHERE kind = 'unit' AND finished_at < $1", INT(finished_before));
}
