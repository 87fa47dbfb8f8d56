#include "server/db/jobs.h"

/* clang-format off */
static const Shape job_shape = SHAPE(Job, "a job",
    MEMBERS(Job, AS_TEXT, id, namespace, public_key, key_name, name, target, action_id, state, message),
    MEMBER(Job, source, AS_JSON),
    MEMBER(Job, cached, AS_FLAG),
    MEMBERS(Job, AS_NUMBER, patience, created_at));
/* clang-format on */

Job *jobs_add(Db *db, const Job *job, const Action *action, bool cached, GError **error)
{
    g_autofree char *id = text_random_hex(6);
    return db_one(
        db, error, &job_shape,
        "INSERT INTO jobs (id, namespace, public_key, key_name, name, target, source_json, action_id, cached, state,"
        " patience, watched_at, created_at, commit_id)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $12, $13) RETURNING *",
        TEXT(id), TEXT(job->namespace), TEXT(job->public_key), TEXT(job->key_name), TEXT(job->name), TEXT(job->target),
        JSON(job->source), TEXT(action->id), INT(cached), TEXT(action->state), INT(job->patience),
        INT(g_get_real_time()), TEXT(json_text(job->source, "commit")));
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
    "SELECT * FROM " jobs " AND namespace = $1 AND (created_at, id) < ($2, $3) AND ($4 IS NULL OR state = $4)"         \
    " AND ($5 IS NULL OR target = $5) ORDER BY created_at DESC, id DESC LIMIT $8"

/* An index serves only a statement that always has its condition. Those by age and by key also hold the state and the
 * target, so that a filter that matches nothing reads no row. */
GPtrArray *jobs_list(Db *db, const JobFilter *filter, int64_t limit, GError **error)
{
    const char *sql = LIST_FROM("jobs WHERE TRUE");
    if (filter->commit)
        sql = "WITH built AS MATERIALIZED (SELECT * FROM jobs WHERE commit_id >= $7 AND commit_id < $7 || "
              "'g') " LIST_FROM("built WHERE ($6 IS NULL OR key_name = $6)");
    else if (filter->key_name)
        sql = LIST_FROM("jobs WHERE key_name = $6");
    else if (g_strcmp0(filter->state, "running") == 0)
        sql = LIST_FROM("jobs WHERE state = 'running'");
    return db_list(db, error, &job_shape, sql, TEXT(filter->namespace), INT(filter->before), TEXT(filter->before_id),
                   TEXT(filter->state), TEXT(filter->target), TEXT(filter->key_name), TEXT(filter->commit), INT(limit));
}

GPtrArray *jobs_abandoned(Db *db, int64_t now, GError **error)
{
    return db_list(
        db, error, &job_shape,
        "SELECT * FROM jobs WHERE state IN ('queued', 'running') AND patience > 0 AND watched_at + patience < $1",
        INT(now));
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
    if (!db_run(db, error, "UPDATE jobs SET state = 'cancelled', message = $1 WHERE id = $2", TEXT(message),
                TEXT(job->id)))
        return false;
    g_autoptr(json_t) other = db_row(
        db, error, "SELECT id FROM jobs WHERE action_id = $1 AND state IN ('queued', 'running') LIMIT 1", TEXT(action));
    *last = json_is_null(other);
    return other;
}
