#include "server/db/actions.h"

#include "server/db/workers.h"

char *actions_queue_topic(const char *namespace, const char *kind)
{
    return g_strconcat(kind, " in ", namespace, NULL);
}

static void announce_work(Db *db, const char *namespace, const char *kind)
{
    g_autofree char *topic = actions_queue_topic(namespace, kind);
    db_notify(db, topic);
}

static bool update_jobs(Db *db, const char *action, const char *state, const char *message, GError **error)
{
    db_notify(db, action);
    return db_run(db, error,
                  "UPDATE jobs SET state = $1, message = $2 WHERE action_id = $3 AND state IN ('queued', 'running')",
                  TEXT(state), TEXT(message), TEXT(action));
}

json_t *actions_add(Db *db, const NewAction *action, GError **error)
{
    g_autofree char *id = text_random_hex(12);
    announce_work(db, action->namespace, action->kind);
    if (!db_run(db, error, "INSERT INTO action_bodies (action_id, request_json) VALUES ($1, $2)", TEXT(id),
                JSON(action->request)))
        return NULL;
    return db_row(db, error,
                  "INSERT INTO actions (id, namespace, kind, selector, request_key, state, deadline, created_at, "
                  "watched_at, wanted, fresh, parent_id)"
                  " VALUES ($1, $2, $3, $4, $5, 'queued', $6, $6, $6, $7, $8, $9) RETURNING id, state",
                  TEXT(id), TEXT(action->namespace), TEXT(action->kind), TEXT(action->selector),
                  TEXT(action->request_key.hex), INT(g_get_real_time()), TEXT(action->wanted ? action->wanted : ""),
                  INT(action->fresh), TEXT(action->parent));
}

json_t *actions_get(Db *db, const char *id, GError **error)
{
    return db_row(db, error, "SELECT * FROM actions WHERE id = $1", TEXT(id));
}

json_t *actions_get_body(Db *db, const char *id, GError **error)
{
    return db_row(db, error, "SELECT * FROM actions JOIN action_bodies ON action_id = id WHERE id = $1", TEXT(id));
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
    return db_rows(
        db, error,
        "SELECT id, state, fingerprint FROM actions"
        " WHERE namespace = $1 AND request_key = $2 AND finished_at IS NULL AND selector = $3 ORDER BY created_at",
        TEXT(action->namespace), TEXT(action->request_key.hex), TEXT(action->selector));
}

json_t *actions_lease(Db *db, const json_t *worker, const char *kind, GError **error)
{
    g_autofree char *lease = text_random_hex(16);
    int64_t now = g_get_real_time();
    g_autoptr(json_t) action = db_row(
        db, error,
        "UPDATE actions SET state = 'running', attempts = attempts + 1, worker_id = $1, worker_name = $2, lease = $3,"
        " deadline = $4, started_at = $5, log_start = log_size,"
        " fingerprint = (SELECT fingerprint FROM toolchains WHERE worker_id = $1 AND selector = actions.selector)"
        " WHERE state = 'queued' AND id = (SELECT id FROM actions WHERE state = 'queued' AND namespace = $6 AND kind = "
        "$7"
        "  AND EXISTS (SELECT 1 FROM toolchains WHERE worker_id = $1 AND selector = actions.selector"
        "   AND substr(toolchains.fingerprint, 1, length(wanted)) = wanted) ORDER BY created_at LIMIT 1)"
        " RETURNING id",
        TEXT(json_text(worker, "id")), TEXT(json_text(worker, "name")), TEXT(lease), INT(now + LEASE_TIME), INT(now),
        TEXT(json_text(worker, "namespace")), TEXT(kind));
    if (!json_is_object(action))
        return g_steal_pointer(&action);
    const char *id = json_text(action, "id");
    return update_jobs(db, id, "running", NULL, error) ? actions_get_body(db, id, error) : NULL;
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

bool actions_requeue(Db *db, const json_t *action, bool counted, GError **error)
{
    const char *id = json_text(action, "id");
    announce_work(db, json_text(action, "namespace"), json_text(action, "kind"));
    return db_run(db, error,
                  "UPDATE actions SET state = 'queued', attempts = attempts - $1, deadline = $2, lease = NULL, "
                  "worker_id = NULL,"
                  " worker_name = NULL, fingerprint = NULL, started_at = NULL WHERE id = $3",
                  INT(!counted), INT(g_get_real_time()), TEXT(id)) &&
           update_jobs(db, id, "queued", NULL, error);
}

bool actions_finish(Db *db, const char *id, const char *state, const char *message, const json_t *result,
                    GError **error)
{
    return db_run(db, error,
                  "UPDATE actions SET state = $1, message = $2, finished_at = $3, lease = NULL WHERE id = $4",
                  TEXT(state), TEXT(message), INT(g_get_real_time()), TEXT(id)) &&
           db_run(db, error, "UPDATE action_bodies SET result_json = $1 WHERE action_id = $2", JSON(result),
                  TEXT(id)) &&
           update_jobs(db, id, state, message, error);
}

json_t *actions_overdue(Db *db, int64_t now, int64_t unserved_since, GError **error)
{
    /* Deadlines of queued actions move in steps of a minute, so that a long queue is not rewritten every second. */
    if (!db_run(
            db, error,
            "UPDATE actions SET deadline = $1 WHERE state = 'queued' AND deadline < $2 AND EXISTS ("
            " SELECT 1 FROM toolchains JOIN workers ON workers.id = toolchains.worker_id"
            " WHERE toolchains.selector = actions.selector AND workers.namespace = actions.namespace AND seen_at > $3)",
            INT(now), INT(now - G_TIME_SPAN_MINUTE), INT(now - WORKER_SILENCE)))
        return NULL;
    return db_rows(db, error,
                   "SELECT * FROM actions WHERE state = 'running' AND deadline < $1"
                   " UNION ALL SELECT * FROM actions WHERE state = 'queued' AND deadline < $2",
                   INT(now), INT(unserved_since));
}

bool actions_forgive(Db *db, GError **error)
{
    return db_run(db, error, "UPDATE actions SET deadline = $1, watched_at = $1 WHERE finished_at IS NULL",
                  INT(g_get_real_time() + LEASE_TIME));
}

json_t *actions_count_open(Db *db, const char *namespace, GError **error)
{
    return db_rows(
        db, error,
        "SELECT kind, selector, state, COUNT(*) AS count FROM actions WHERE namespace = $1 AND finished_at IS NULL"
        " GROUP BY kind, selector, state",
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
