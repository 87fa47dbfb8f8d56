#include "server/db/actions.h"

static bool update_jobs(Db *db, const json_t *action, const char *state, const char *message, GError **error)
{
    db_notify(db, json_text(action, "id"));
    return g_str_equal(json_text(action, "kind"), "unit") ||
           db_run(db, error,
                  "UPDATE jobs SET state = $1, message = $2 WHERE action_id = $3 AND state IN ('queued', 'running')",
                  TEXT(state), TEXT(message), TEXT(json_text(action, "id")));
}

/* Counts one more action in the lane, and gives its id. */
static char *enter_lane(Db *db, const Lane *lane, GError **error)
{
    g_autofree char *topic = lanes_topic(lane->namespace, lane->kind, lane->selector);
    db_notify(db, topic);
    g_autofree char *id = lanes_open(db, lane, error);
    return id && lanes_count(db, id, 1, 0, error) ? g_steal_pointer(&id) : NULL;
}

json_t *actions_add(Db *db, const NewAction *action, GError **error)
{
    const Lane *lane = &action->lane;
    /* Ids that start with the time keep the actions under way together in every index. */
    int64_t now = g_get_real_time();
    g_autofree char *random = text_random_hex(8);
    g_autofree char *id = g_strdup_printf("%011" G_GINT64_MODIFIER "x%s", now / G_TIME_SPAN_MILLISECOND, random);
    g_autofree char *lane_id = enter_lane(db, lane, error);
    bool added = lane_id &&
                 db_run(db, error, "INSERT INTO action_bodies (action_id, request_json) VALUES ($1, $2)", TEXT(id),
                        JSON(action->request)) &&
                 db_run(db, error,
                        "INSERT INTO actions (id, namespace, kind, selector, request_key, state, deadline, created_at,"
                        " watched_at, wanted, fresh, parent_id, watched_by, lane_id, owner, memory)"
                        " VALUES ($1, $2, $3, $4, $5, 'queued', $6, $6, $6, $7, $8, $9, $10, $11, $12, $13)",
                        TEXT(id), TEXT(lane->namespace), TEXT(lane->kind), TEXT(lane->selector),
                        TEXT(action->request_key.hex), INT(now), TEXT(lane->wanted), INT(action->fresh),
                        TEXT(json_text(action->parent, "id")), TEXT(json_text(action->parent, "worker_id")),
                        TEXT(lane_id), TEXT(lane->owner), INT(json_int(lane->need, "memory")));
    return added ? json_pack("{ss ss}", "id", id, "state", "queued") : NULL;
}

json_t *actions_get(Db *db, const char *id, GError **error)
{
    return db_row(db, error, "SELECT * FROM actions WHERE id = $1", TEXT(id));
}

json_t *actions_get_body(Db *db, const char *id, GError **error)
{
    return db_row(db, error, "SELECT * FROM actions JOIN action_bodies ON action_id = id WHERE id = $1", TEXT(id));
}

json_t *actions_get_request(Db *db, const char *id, GError **error)
{
    return db_row(db, error, "SELECT request_json FROM action_bodies WHERE action_id = $1", TEXT(id));
}

json_t *actions_get_result(Db *db, const char *id, GError **error)
{
    return db_row(db, error, "SELECT result_json FROM action_bodies WHERE action_id = $1", TEXT(id));
}

json_t *actions_find_lease(Db *db, const char *namespace, const char *lease, GError **error)
{
    return db_row(db, error, "SELECT * FROM actions WHERE lease = $1 AND namespace = $2 AND kind = 'job'", TEXT(lease),
                  TEXT(namespace));
}

json_t *actions_find_open(Db *db, const NewAction *action, GError **error)
{
    return db_rows(db, error,
                   "SELECT * FROM actions WHERE namespace = $1 AND request_key = $2 AND finished_at IS NULL"
                   " AND selector = $3",
                   TEXT(action->lane.namespace), TEXT(action->request_key.hex), TEXT(action->lane.selector));
}

json_t *actions_queued_in(Db *db, const char *lane, int64_t before, int64_t most, GError **error)
{
    return db_rows(db, error,
                   "SELECT * FROM actions WHERE state = 'queued' AND lane_id = $1 AND created_at < $2 AND deadline < $2"
                   " ORDER BY created_at LIMIT $3",
                   TEXT(lane), INT(before), INT(most));
}

bool actions_move(Db *db, const json_t *action, const Lane *lane, GError **error)
{
    g_autofree char *lane_id =
        lanes_count(db, json_text(action, "lane_id"), -1, 0, error) ? enter_lane(db, lane, error) : NULL;
    return lane_id && db_run(db, error, "UPDATE actions SET lane_id = $1, selector = $2, owner = $3 WHERE id = $4",
                             TEXT(lane_id), TEXT(lane->selector), TEXT(lane->owner), TEXT(json_text(action, "id")));
}

bool actions_answer_with(Db *db, const json_t *action, const char *earlier, GError **error)
{
    return db_run(db, error,
                  "UPDATE jobs SET action_id = $1, cached = 1, state = 'succeeded'"
                  " WHERE action_id = $2 AND state IN ('queued', 'running')",
                  TEXT(earlier), TEXT(json_text(action, "id"))) &&
           actions_finish(db, action, "cancelled", "it had been built before", NULL, error);
}

static json_t *find_next(Db *db, const json_t *worker, const char *lane, GError **error)
{
    if (!json_int(worker, "draining"))
        return db_row(
            db, error,
            "SELECT id, kind FROM actions WHERE state = 'queued' AND lane_id = $1 ORDER BY created_at LIMIT 1",
            TEXT(lane));
    return db_row(db, error,
                  "SELECT id, kind FROM actions WHERE state = 'queued' AND watched_by = $1 AND lane_id = $2"
                  " ORDER BY created_at LIMIT 1",
                  TEXT(json_text(worker, "id")), TEXT(lane));
}

json_t *actions_lease(Db *db, const json_t *worker, const json_t *lane, GError **error)
{
    g_autoptr(json_t) action = find_next(db, worker, json_text(lane, "id"), error);
    if (!json_is_object(action))
        return g_steal_pointer(&action);
    g_autofree char *lease = text_random_hex(16);
    json_object_set_new(action, "lease", json_string(lease));
    int64_t now = g_get_real_time();
    bool leased =
        db_run(db, error,
               "UPDATE actions SET state = 'running', attempts = attempts + 1, worker_id = $1, worker_name = $2,"
               " lease = $3, deadline = $4, started_at = $5, log_start = log_size, fingerprint = $6 WHERE id = $7",
               TEXT(json_text(worker, "id")), TEXT(json_text(worker, "name")), TEXT(lease), INT(now + LEASE_TIME),
               INT(now), TEXT(json_text(lane, "fingerprint")), TEXT(json_text(action, "id"))) &&
        lanes_note_served(db, lane, error) && update_jobs(db, action, "running", NULL, error);
    return leased ? g_steal_pointer(&action) : NULL;
}

json_t *actions_find_held(Db *db, const char *worker, const char *lease, GError **error)
{
    return db_row(db, error, "SELECT * FROM actions WHERE lease = $1 AND worker_id = $2", TEXT(lease), TEXT(worker));
}

json_t *actions_renew(Db *db, const char *worker, const char *lease, GError **error)
{
    return db_row(db, error, "UPDATE actions SET deadline = $1 WHERE lease = $2 AND worker_id = $3 RETURNING *",
                  INT(g_get_real_time() + LEASE_TIME), TEXT(lease), TEXT(worker));
}

json_t *actions_running_on(Db *db, const char *worker, GError **error)
{
    return db_rows(db, error, "SELECT * FROM actions WHERE state = 'running' AND worker_id = $1", TEXT(worker));
}

/* The slot that ran it asks again by itself, but the memory that it frees may let others start too. */
static void wake_worker(Db *db, const json_t *action)
{
    if (json_int(action, "memory") && json_text(action, "lease"))
        db_notify(db, json_text(action, "worker_id"));
}

bool actions_requeue(Db *db, const json_t *action, bool counted, GError **error)
{
    lanes_announce(db, action);
    wake_worker(db, action);
    return db_run(db, error,
                  "UPDATE actions SET state = 'queued', attempts = attempts - $1, deadline = $2, lease = NULL,"
                  " worker_id = NULL, worker_name = NULL, fingerprint = NULL, started_at = NULL WHERE id = $3",
                  INT(!counted), INT(g_get_real_time()), TEXT(json_text(action, "id"))) &&
           lanes_count(db, json_text(action, "lane_id"), 1, -1, error) &&
           update_jobs(db, action, "queued", NULL, error);
}

bool actions_finish(Db *db, const json_t *action, const char *state, const char *message, const json_t *result,
                    GError **error)
{
    const char *id = json_text(action, "id");
    bool running = json_text(action, "lease");
    wake_worker(db, action);
    return db_run(db, error,
                  "UPDATE actions SET state = $1, message = $2, finished_at = $3, lease = NULL WHERE id = $4",
                  TEXT(state), TEXT(message), INT(g_get_real_time()), TEXT(id)) &&
           (!result || db_run(db, error, "UPDATE action_bodies SET result_json = $1 WHERE action_id = $2", JSON(result),
                              TEXT(id))) &&
           lanes_count(db, json_text(action, "lane_id"), running ? 0 : -1, running ? -1 : 0, error) &&
           update_jobs(db, action, state, message, error);
}

json_t *actions_overdue(Db *db, int64_t now, GError **error)
{
    return db_rows(db, error, "SELECT * FROM actions WHERE state = 'running' AND deadline < $1", INT(now));
}

bool actions_forgive(Db *db, GError **error)
{
    int64_t later = g_get_real_time() + LEASE_TIME;
    return db_run(db, error, "UPDATE actions SET deadline = $1 WHERE state = 'running'", INT(later)) &&
           db_run(db, error, "UPDATE actions SET watched_at = $1 WHERE finished_at IS NULL AND kind = 'unit'",
                  INT(later)) &&
           db_run(db, error, "UPDATE lanes SET lacking_since = 0");
}

json_t *actions_count_open(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT kind, selector, 'queued' AS state, CAST(SUM(queued) AS BIGINT) AS count FROM lanes"
                   " WHERE namespace = $1 AND queued > 0 GROUP BY kind, selector"
                   " UNION ALL SELECT kind, selector, 'running', CAST(SUM(running) AS BIGINT) FROM lanes"
                   " WHERE namespace = $1 AND running > 0 GROUP BY kind, selector ORDER BY kind, selector, state",
                   TEXT(namespace));
}

bool results_keep(Db *db, const json_t *action, const char *fingerprint, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO results (namespace, request_key, fingerprint, action_id) VALUES ($1, $2, $3, $4)"
                  " ON CONFLICT (namespace, request_key, fingerprint) DO UPDATE SET action_id = $4",
                  TEXT(json_text(action, "namespace")), TEXT(json_text(action, "request_key")), TEXT(fingerprint),
                  TEXT(json_text(action, "id")));
}

json_t *results_find(Db *db, const char *namespace, const Digest *request_key, GError **error)
{
    return db_rows(db, error,
                   "SELECT action_id AS id, 'succeeded' AS state, fingerprint, result_json FROM results JOIN "
                   "action_bodies USING (action_id)"
                   " WHERE namespace = $1 AND request_key = $2",
                   TEXT(namespace), TEXT(request_key->hex));
}

json_t *results_count(Db *db, const char *namespace, GError **error)
{
    return db_row(db, error, "SELECT COUNT(*) AS results FROM results WHERE namespace = $1", TEXT(namespace));
}
