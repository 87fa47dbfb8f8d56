#include "server/db/actions.h"

/* A unit goes before those that came up to so many times its own length earlier. So the longest start first, and the
 * short ones do not starve. */
#define LEAD_FACTOR 10

/* clang-format off */
const Shape action_shape = SHAPE(Action, "an action",
    MEMBERS(Action, AS_TEXT, id, state, message, parent_id, lane_id, namespace, kind, selector, wanted, owner, lease,
            worker_id, worker_name, fingerprint),
    MEMBER(Action, request_key, AS_DIGEST),
    MEMBERS(Action, AS_NUMBER, memory, attempts, log_start, log_size, created_at, started_at, finished_at,
            expected_memory, lost_time),
    MEMBERS(Action, AS_JSON, request, result),
    MEMBERS(Action, AS_FLAG, dated, is_pass, lent),
    {"fresh", offsetof(Action, no_cache), AS_FLAG});

const Shape result_shape = SHAPE(Result, "a result",
    MEMBERS(Result, AS_JSON, toolchain, footprint, artifacts, fetched),
    MEMBERS(Result, AS_WORDS, records, blobs),
    MEMBERS(Result, AS_TEXT, test, reused),
    MEMBERS(Result, AS_FLAG, had_hardware, keep),
    MEMBER(Result, peak_memory, AS_NUMBER),
    MEMBER(Result, record, AS_DIGEST));
/* clang-format on */

static bool update_jobs(Db *db, const Action *action, const char *state, const char *message, GError **error)
{
    db_notify(db, action->id);
    return g_str_equal(action->kind, "unit") ||
           db_run(db, error,
                  "UPDATE jobs SET state = $1, message = $2 WHERE action_id = $3 AND state IN ('queued', 'running')",
                  TEXT(state), TEXT(message), TEXT(action->id));
}

/* Counts one more action in the lane, and gives its id. */
static char *enter_lane(Db *db, const Lane *lane, GError **error)
{
    lanes_announce(db, lane->namespace, lane->kind, lane->selector);
    g_autofree char *id = lanes_open(db, lane, error);
    return id && lanes_count(db, id, 1, 0, error) ? g_steal_pointer(&id) : NULL;
}

Action *actions_add(Db *db, const NewAction *action, GError **error)
{
    const Lane *lane = &action->lane;
    const Action *parent = action->parent;
    /* Ids that start with the time keep the actions under way together in every index. */
    int64_t now = g_get_real_time();
    g_autofree char *random = text_random_hex(8);
    g_autofree char *id = g_strdup_printf("%011" G_GINT64_MODIFIER "x%s", now / G_TIME_SPAN_MILLISECOND, random);
    g_autofree char *lane_id = enter_lane(db, lane, error);
    bool is_pass = lane->need->is_pass;
    const char *job = !parent ? NULL : is_pass ? parent->parent_id : parent->id;
    bool added =
        lane_id &&
        db_run(db, error, "INSERT INTO action_bodies (action_id, request_json) VALUES ($1, $2)", TEXT(id),
               JSON(action->request)) &&
        db_run(db, error,
               "INSERT INTO actions (id, namespace, kind, selector, request_key, state, deadline, created_at,"
               " watched_at, wanted, fresh, parent_id, watched_by, lane_id, owner, memory, is_pass, expected_memory,"
               " due) VALUES ($1, $2, $3, $4, $5, 'queued', $6, $6, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)",
               TEXT(id), TEXT(lane->namespace), TEXT(lane->kind), TEXT(lane->selector), TEXT(action->request_key.hex),
               INT(now), TEXT(lane->wanted), INT(action->no_cache), TEXT(job), TEXT(parent ? parent->worker_id : NULL),
               TEXT(lane_id), TEXT(lane->owner), INT(lane->need->memory), INT(is_pass), INT(action->cost.memory),
               INT(now - LEAD_FACTOR * action->cost.microseconds));
    if (!added)
        return NULL;
    Action *queued = shape_new(&action_shape);
    *queued = (Action){g_steal_pointer(&id), g_strdup("queued")};
    return queued;
}

Action *actions_get(Db *db, const char *id, GError **error)
{
    return db_one(db, error, &action_shape, "SELECT * FROM actions WHERE id = $1", TEXT(id));
}

Action *actions_get_body(Db *db, const char *id, bool with_result, GError **error)
{
    return db_one(db, error, &action_shape,
                  "SELECT actions.*, request_json, CASE WHEN $2 = 1 THEN result_json END AS result_json"
                  " FROM actions JOIN action_bodies ON action_id = id WHERE id = $1",
                  TEXT(id), INT(with_result));
}

Action *actions_get_request(Db *db, const char *id, GError **error)
{
    return db_one(db, error, &action_shape, "SELECT request_json FROM action_bodies WHERE action_id = $1", TEXT(id));
}

Action *actions_get_result(Db *db, const char *id, GError **error)
{
    return db_one(db, error, &action_shape, "SELECT result_json FROM action_bodies WHERE action_id = $1", TEXT(id));
}

Action *actions_find_lease(Db *db, const char *namespace, const char *lease, GError **error)
{
    return db_one(db, error, &action_shape, "SELECT * FROM actions WHERE lease = $1 AND namespace = $2", TEXT(lease),
                  TEXT(namespace));
}

GPtrArray *actions_find_open(Db *db, const NewAction *action, GError **error)
{
    return db_list(db, error, &action_shape,
                   "SELECT * FROM actions WHERE namespace = $1 AND request_key = $2 AND finished_at IS NULL"
                   " AND selector = $3",
                   TEXT(action->lane.namespace), TEXT(action->request_key.hex), TEXT(action->lane.selector));
}

bool actions_date(Db *db, const Action *action, GError **error)
{
    if (action->dated)
        return true;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && db_run(db, error, "UPDATE actions SET dated = 1 WHERE id = $1", TEXT(action->id)) &&
           db_commit(transaction, error);
}

GPtrArray *actions_queued_in(Db *db, const char *lane, int64_t before, int64_t most, GError **error)
{
    return db_list(db, error, &action_shape,
                   "SELECT * FROM actions WHERE state = 'queued' AND lane_id = $1 AND due < $2 AND deadline < $2"
                   " ORDER BY due LIMIT $3",
                   TEXT(lane), INT(before), INT(most));
}

bool actions_move(Db *db, const Action *action, const Lane *lane, GError **error)
{
    g_autofree char *lane_id = lanes_count(db, action->lane_id, -1, 0, error) ? enter_lane(db, lane, error) : NULL;
    return lane_id && db_run(db, error, "UPDATE actions SET lane_id = $1, selector = $2, owner = $3 WHERE id = $4",
                             TEXT(lane_id), TEXT(lane->selector), TEXT(lane->owner), TEXT(action->id));
}

bool actions_answer_with(Db *db, const Action *action, const char *earlier, GError **error)
{
    return db_run(db, error,
                  "UPDATE jobs SET action_id = $1, cached = 1, state = 'succeeded'"
                  " WHERE action_id = $2 AND state IN ('queued', 'running')",
                  TEXT(earlier), TEXT(action->id)) &&
           actions_finish(db, action, "cancelled", "it had been built before", NULL, error);
}

#define QUEUED "SELECT id, kind, selector, fresh, expected_memory FROM actions WHERE state = 'queued'"
#define IN_LINE QUEUED " AND lane_id = $1 ORDER BY due LIMIT $2"
#define IN_OWN_LINE QUEUED " AND watched_by = $3 AND lane_id = $1 ORDER BY created_at LIMIT $2"

GPtrArray *actions_first_in(Db *db, const Worker *worker, const char *lane, int64_t most, GError **error)
{
    return worker->draining ? db_list(db, error, &action_shape, IN_OWN_LINE, TEXT(lane), INT(most), TEXT(worker->id))
                            : db_list(db, error, &action_shape, IN_LINE, TEXT(lane), INT(most));
}

Action *actions_claim_first(Db *db, const Worker *worker, const char *lane, GError **error)
{
    return worker->draining
               ? db_one(db, error, &action_shape, IN_OWN_LINE DB_CLAIM, TEXT(lane), INT(1), TEXT(worker->id))
               : db_one(db, error, &action_shape, IN_LINE DB_CLAIM, TEXT(lane), INT(1));
}

Action *actions_claim(Db *db, const char *id, GError **error)
{
    return db_one(db, error, &action_shape, QUEUED " AND id = $1" DB_CLAIM, TEXT(id));
}

bool actions_lease(Db *db, const Worker *worker, const Lane *lane, Action *action, GError **error)
{
    action->lease = text_random_hex(16);
    int64_t now = g_get_real_time();
    return db_run(db, error,
                  "UPDATE actions SET state = 'running', attempts = attempts + 1, worker_id = $1, worker_name = $2,"
                  " lease = $3, deadline = $4, started_at = $5, log_start = log_size, fingerprint = $6 WHERE id = $7",
                  TEXT(worker->id), TEXT(worker->name), TEXT(action->lease), INT(now + LEASE_TIME), INT(now),
                  TEXT(lane->fingerprint), TEXT(action->id)) &&
           lanes_note_served(db, lane, error) && update_jobs(db, action, "running", NULL, error);
}

Action *actions_find_held(Db *db, const char *worker, const char *lease, GError **error)
{
    return db_one(db, error, &action_shape,
                  "SELECT actions.*, request_json FROM actions JOIN action_bodies ON action_id = id"
                  " WHERE lease = $1 AND worker_id = $2",
                  TEXT(lease), TEXT(worker));
}

/* A job's memory comes and goes with its steps. A unit is short, and may reach its peak again at any time. */
bool actions_renew(Db *db, const char *worker, const char *lease, int64_t memory, GError **error)
{
    return db_run(db, error,
                  "UPDATE actions SET deadline = $1, expected_memory = CASE WHEN kind = 'job' OR expected_memory < $4"
                  " THEN $4 ELSE expected_memory END WHERE lease = $2 AND worker_id = $3",
                  INT(g_get_real_time() + LEASE_TIME), TEXT(lease), TEXT(worker), INT(memory));
}

bool actions_lend(Db *db, const Action *action, GError **error)
{
    lanes_announce_room(db, action->worker_id);
    return db_run(db, error, "UPDATE actions SET lent = 1 WHERE lease = $1", TEXT(action->lease));
}

bool actions_expect_memory(Db *db, const Action *action, int64_t memory, GError **error)
{
    return db_run(db, error, "UPDATE actions SET expected_memory = $1 WHERE id = $2", INT(memory), TEXT(action->id));
}

GPtrArray *actions_running_on(Db *db, const char *worker, GError **error)
{
    return db_list(db, error, &action_shape, "SELECT * FROM actions WHERE state = 'running' AND worker_id = $1",
                   TEXT(worker));
}

/* The slot that ran it asks again by itself, but the memory that it frees may let others start too. */
static void wake_worker(Db *db, const Action *action)
{
    if ((action->memory || action->expected_memory) && action->lease)
        lanes_announce_room(db, action->worker_id);
}

bool actions_requeue(Db *db, const Action *action, bool counted, GError **error)
{
    lanes_announce(db, action->namespace, action->kind, action->selector);
    wake_worker(db, action);
    return db_run(
               db, error,
               "UPDATE actions SET state = 'queued', attempts = attempts - $1, deadline = $2, lease = NULL,"
               " lost_time = lost_time + $2 - COALESCE(started_at, $2),"
               " worker_id = NULL, worker_name = NULL, fingerprint = NULL, started_at = NULL, lent = 0 WHERE id = $3",
               INT(!counted), INT(g_get_real_time()), TEXT(action->id)) &&
           lanes_count(db, action->lane_id, 1, -1, error) && update_jobs(db, action, "queued", NULL, error);
}

bool actions_finish(Db *db, const Action *action, const char *state, const char *message, const json_t *result,
                    GError **error)
{
    const char *id = action->id;
    bool running = action->lease;
    wake_worker(db, action);
    return db_run(db, error,
                  "UPDATE actions SET state = $1, message = $2, finished_at = $3, lease = NULL WHERE id = $4",
                  TEXT(state), TEXT(message), INT(g_get_real_time()), TEXT(id)) &&
           (!result || db_run(db, error, "UPDATE action_bodies SET result_json = $1 WHERE action_id = $2", JSON(result),
                              TEXT(id))) &&
           lanes_count(db, action->lane_id, running ? 0 : -1, running ? -1 : 0, error) &&
           update_jobs(db, action, state, message, error);
}

GPtrArray *actions_overdue(Db *db, int64_t now, GError **error)
{
    return db_list(db, error, &action_shape, "SELECT * FROM actions WHERE state = 'running' AND deadline < $1",
                   INT(now));
}

GPtrArray *actions_list_open(Db *db, GError **error)
{
    return db_list(db, error, &action_shape, "SELECT id, namespace FROM actions WHERE finished_at IS NULL");
}

bool actions_forgive(Db *db, GError **error)
{
    int64_t later = g_get_real_time() + LEASE_TIME;
    return db_run(db, error, "UPDATE actions SET deadline = $1 WHERE state = 'running'", INT(later)) &&
           db_run(db, error, "UPDATE actions SET watched_at = $1 WHERE finished_at IS NULL AND kind = 'unit'",
                  INT(later)) &&
           db_run(db, error, "UPDATE lanes SET lacking_since = 0");
}

bool actions_forget_earlier(Db *db, const Action *action, GError **error)
{
    g_autoptr(Action) body = actions_get_request(db, action->id, error);
    if (body)
        json_object_del(body->request, "earlier");
    return body && db_run(db, error, "UPDATE action_bodies SET request_json = $1 WHERE action_id = $2",
                          JSON(body->request), TEXT(action->id));
}
