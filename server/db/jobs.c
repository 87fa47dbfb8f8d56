#include "server/db/jobs.h"

/* clang-format off */
static const Shape job_shape = SHAPE(Job, "a job",
    MEMBERS(Job, AS_TEXT, id, namespace, public_key, key_name, name, target, action_id, state, message),
    MEMBERS(Job, AS_JSON, source, cut),
    MEMBER(Job, cached, AS_FLAG),
    MEMBERS(Job, AS_NUMBER, patience, created_at));
/* clang-format on */

Job *jobs_add(Db *db, const Job *job, const Action *action, bool cached, GError **error)
{
    Job whole = *job;
    g_autofree char *id = text_random_hex(6);
    whole.id = id;
    whole.action_id = action->id;
    whole.state = action->state;
    whole.cached = cached;
    whole.created_at = g_get_real_time();
    g_autoptr(json_t) copy = shape_encode(&job_shape, &whole);
    bool added = db_run(
        db, error,
        "INSERT INTO jobs (id, namespace, public_key, key_name, name, target, source_json, action_id, cached, state,"
        " patience, watched_at, created_at, commit_id, uncounted)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $12, $13, 1)",
        TEXT(id), TEXT(job->namespace), TEXT(job->public_key), TEXT(job->key_name), TEXT(job->name), TEXT(job->target),
        JSON(job->source), TEXT(action->id), INT(cached), TEXT(action->state), INT(job->patience),
        INT(whole.created_at), TEXT(json_text(job->source, "commit")));
    return added ? shape_decode(&job_shape, copy, error) : NULL;
}

Job *jobs_get(Db *db, const char *namespace, const char *id, GError **error)
{
    g_autoptr(Job) job =
        db_one(db, error, &job_shape, "SELECT * FROM jobs WHERE id = $1 AND namespace = $2", TEXT(id), TEXT(namespace));
    if (!job || job->id)
        return g_steal_pointer(&job);
    return fail_null(error, FARM_ERROR_NOT_FOUND, "there is no job '%s'; see 'accelfarm jobs'", id);
}

#define LIST_FROM(jobs)                                                                                                \
    "SELECT * FROM " jobs " AND namespace = $1 AND (created_at, id) < ($2, $3)"                                        \
    " AND ($4 IS NULL OR state = $4 OR ($4 = 'cached' AND cached = 1))"                                                \
    " AND ($5 IS NULL OR target = $5) ORDER BY created_at DESC, id DESC LIMIT $8"

/* An index serves only a statement that always has its condition. Those by age and by key also hold the state and the
 * target, so that a filter that matches nothing reads no row. */
GPtrArray *jobs_list(Db *db, const JobFilter *filter, int64_t limit, GError **error)
{
    g_autoptr(json_t) key = filter->key_name ? db_row(db, error,
                                                      "SELECT name FROM keys WHERE namespace = $1 AND LOWER(name) = "
                                                      "LOWER($2) ORDER BY name <> $2, name LIMIT 1",
                                                      TEXT(filter->namespace), TEXT(filter->key_name))
                                             : json_null();
    if (!key)
        return NULL;
    const char *sql = LIST_FROM("jobs WHERE TRUE");
    if (filter->commit)
        sql = "WITH built AS MATERIALIZED (SELECT * FROM jobs WHERE commit_id >= $7 AND commit_id < $7 || "
              "'g') " LIST_FROM("built WHERE ($6 IS NULL OR key_name = $6)");
    else if (filter->key_name)
        sql = LIST_FROM("jobs WHERE key_name = $6");
    else if (g_strcmp0(filter->state, "running") == 0)
        sql = LIST_FROM("jobs WHERE state = 'running'");
    return db_list(db, error, &job_shape, sql, TEXT(filter->namespace), INT(filter->before), TEXT(filter->before_id),
                   TEXT(filter->state), TEXT(filter->target), TEXT(json_text_or(key, "name", filter->key_name)),
                   TEXT(filter->commit), INT(limit));
}

GPtrArray *jobs_abandoned(Db *db, int64_t now, GError **error)
{
    return db_list(
        db, error, &job_shape,
        "SELECT * FROM jobs WHERE state IN ('queued', 'running') AND patience > 0 AND watched_at + patience < $1",
        INT(now));
}

#define TO_COUNT "SELECT id FROM jobs WHERE uncounted = 1 AND state NOT IN ('queued', 'running')"

GPtrArray *jobs_take_ended(Db *db, GError **error)
{
    g_autoptr(json_t) any = db_row(db, error, TO_COUNT " LIMIT 1");
    if (!json_is_object(any))
        return any ? shape_list_new() : NULL;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    g_autoptr(GPtrArray) jobs =
        transaction ? db_list(db, error, &job_shape,
                              "UPDATE jobs SET uncounted = 0 WHERE id IN (" TO_COUNT " LIMIT $1) RETURNING *",
                              INT(JOBS_TAKEN_AT_ONCE))
                    : NULL;
    return jobs && db_commit(transaction, error) ? g_steal_pointer(&jobs) : NULL;
}

void jobs_cut(const Job *job, Action *action)
{
    if (!job->cut)
        return;
    g_free((char *)action->worker_name);
    action->worker_name = g_strdup(json_text(job->cut, "worker_name"));
    action->started_at = json_int(job->cut, "started_at");
    action->finished_at = json_int(job->cut, "finished_at");
    action->lost_time = json_int(job->cut, "lost_time");
}

int64_t jobs_log_end(const Job *job)
{
    return job->cut ? json_int(job->cut, "log_size") : INT64_MAX;
}

int64_t jobs_wait(const Job *job, const Action *action, int64_t now)
{
    int64_t end = action->started_at ? action->started_at : action->finished_at ? action->finished_at : now;
    return MAX(0, end - (job->cached ? action->created_at : job->created_at) - action->lost_time);
}

bool jobs_is_open(const Job *job)
{
    return g_strv_contains(WORDS("queued", "running"), job->state);
}

bool jobs_watch(Db *db, const Job *job, GError **error)
{
    return !jobs_is_open(job) || job->patience == 0 ||
           db_run(db, error, "UPDATE jobs SET watched_at = $1 WHERE id = $2", INT(g_get_real_time()), TEXT(job->id));
}

bool jobs_forgive(Db *db, GError **error)
{
    return db_run(db, error, "UPDATE jobs SET watched_at = $1 WHERE state IN ('queued', 'running')",
                  INT(g_get_real_time()));
}

bool jobs_cancel(Db *db, const Job *job, const char *message, bool *last, GError **error)
{
    const char *action = job->action_id;
    db_notify(db, action);
    g_autoptr(json_t) cut = db_row(
        db, error, "SELECT worker_name, started_at, lost_time, log_size FROM actions WHERE id = $1", TEXT(action));
    json_object_set_new(cut, "finished_at", json_integer(g_get_real_time()));
    if (!cut || !db_run(db, error, "UPDATE jobs SET state = 'cancelled', message = $1, cut_json = $3 WHERE id = $2",
                        TEXT(message), TEXT(job->id), JSON(cut)))
        return false;
    g_autoptr(json_t) other = db_row(
        db, error, "SELECT id FROM jobs WHERE action_id = $1 AND state IN ('queued', 'running') LIMIT 1", TEXT(action));
    *last = json_is_null(other);
    return other;
}
