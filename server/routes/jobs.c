#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "server/activity/timeline.h"
#include "server/db/logs.h"
#include "server/queue/scheduler.h"
#include "server/routes/views.h"
#include "server/web/pages.h"

#include <string.h>

#define LOG_PER_REPLY MIB

/* A page starts after "TIME-ID", which is that of the last job on the page before. */
static bool read_cursor(const char *text, JobFilter *filter, GError **error)
{
    char *rest = NULL;
    filter->before = text ? g_ascii_strtoll(text, &rest, 10) : INT64_MAX;
    filter->before_id = rest && *rest ? rest + 1 : "";
    return !text || (rest > text && *rest == '-') ||
           fail(error, FARM_ERROR_INVALID, "'before' must be the 'next' of an earlier reply");
}

bool handle_job_list(Request *request, GError **error)
{
    int64_t limit = 50, brief = 0;
    const char *given = request_parameter(request, "commit");
    g_autofree char *commit = given ? g_ascii_strdown(given, -1) : NULL;
    JobFilter filter = {request->namespace, request_parameter(request, "state"), request_parameter(request, "target"),
                        request_parameter(request, "key"), commit};
    if (!request_number(request, "limit", 1000, &limit, error) || !request_number(request, "brief", 1, &brief, error) ||
        !read_cursor(request_parameter(request, "before"), &filter, error))
        return false;
    if (commit && commit[strspn(commit, "0123456789abcdef")])
        return reply_json(request, MHD_HTTP_OK, json_pack("{s[]}", "jobs"));
    g_autoptr(GPtrArray) rows = jobs_list(request->db, &filter, limit + 1, error);
    g_autoptr(json_t) jobs = json_array();
    list_each (Job, row, rows)
        if (row_index < limit &&
            json_array_append_new(jobs, job_view(request->services, row, brief ? VIEW_BRIEF : VIEW_LISTED, error)) < 0)
            return false;
    const Job *last = rows && limit > 0 && rows->len > limit ? rows->pdata[limit - 1] : NULL;
    json_t *next = last ? json_sprintf("%" G_GINT64_FORMAT "-%s", last->created_at, last->id) : NULL;
    return rows && reply_json(request, MHD_HTTP_OK, json_pack("{sO so*}", "jobs", jobs, "next", next));
}

static Job *find_job(const Request *request, GError **error)
{
    return jobs_get(request->db, request->namespace, request->subject, error);
}

/* The job as it is once its changes are watched for. Sets `*may_wait` to whether it is unfinished, with time left. */
static Job *watch_job(Request *request, bool *may_wait, GError **error)
{
    int64_t seconds;
    g_autoptr(Job) job = request_number(request, "wait", INT32_MAX, &seconds, error) ? find_job(request, error) : NULL;
    /* A page that was left open must not keep a job alive whose client has gone. */
    if (!job || (!request->by_cookie && !jobs_watch(request->db, job, error)))
        return NULL;
    *may_wait = jobs_is_open(job) && request_watch(request, job->action_id);
    if (!*may_wait)
        return g_steal_pointer(&job);
    Job *current = find_job(request, error);
    *may_wait = current && jobs_is_open(current);
    return current;
}

bool handle_job_get(Request *request, GError **error)
{
    bool may_wait = false;
    g_autoptr(Job) job = watch_job(request, &may_wait, error);
    return job && (may_wait || reply_json(request, MHD_HTTP_OK, job_view(request->services, job, VIEW_FULL, error)));
}

bool handle_job_log(Request *request, GError **error)
{
    int64_t offset = 0;
    bool may_wait = false;
    g_autoptr(Job) job =
        request_number(request, "offset", INT64_MAX, &offset, error) ? watch_job(request, &may_wait, error) : NULL;
    g_autoptr(GBytes) log = job ? logs_read(request->db, job->action_id, offset, LOG_PER_REPLY, error) : NULL;
    if (!log)
        return false;
    const char *state = job->state, *known_state = request_parameter(request, "state");
    size_t size = (size_t)CLAMP(jobs_log_end(job) - offset, 0, (int64_t)g_bytes_get_size(log));
    if (may_wait && size == 0 && (!known_state || g_str_equal(known_state, state)))
        return true;
    reply_bytes(request, MHD_HTTP_OK, "text/plain; charset=utf-8", g_bytes_new_from_bytes(log, 0, size));
    reply_header(request, "Accelfarm-Job-State", state);
    reply_header(request, "Accelfarm-Log-Complete", !jobs_is_open(job) && size < LOG_PER_REPLY ? "?1" : "?0");
    return true;
}

bool handle_job_units(Request *request, GError **error)
{
    g_autoptr(Job) job = find_job(request, error);
    char *text = job ? timeline_describe(request->db, job, error) : NULL;
    return text && reply_text(request, MHD_HTTP_OK, "application/json", text);
}

bool handle_job_artifact(Request *request, GError **error)
{
    const char *path = request_parameter(request, "path");
    g_autoptr(Job) job = find_job(request, error);
    g_autoptr(json_t) view = job ? job_view(request->services, job, VIEW_LISTED, error) : NULL;
    if (json_flag(view, "purged"))
        return fail(error, FARM_ERROR_GONE, "job %s has no artifacts: %s", request->subject,
                    json_text_or(view, "message", "its result was purged"));
    json_each (artifact, json_object_get(view, "artifacts")) {
        Digest digest;
        int64_t size;
        if (g_strcmp0(json_text(artifact, "path"), path) != 0 || json_text(artifact, "link") ||
            !json_digest(artifact, "sha256", &digest, NULL))
            continue;
        int fd = storage_open(request->storage, request->namespace, &digest, &size, error);
        if (fd < 0 && error_is(*error, FARM_ERROR_NOT_FOUND))
            g_prefix_error(error, "this artifact has left the store, so run the build again: ");
        return fd >= 0 && pages_reply_download(request, path_name(path), fd, size);
    }
    return view && fail(error, FARM_ERROR_NOT_FOUND, "job %s has no file '%.200s' among its artifacts",
                        request->subject, path ? path : "");
}

static bool cancel_job(const Request *request, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(request->db, error);
    g_autoptr(Job) job = transaction ? find_job(request, error) : NULL;
    if (!job || !jobs_is_open(job))
        return job;
    if (request->role != ROLE_ADMIN && !g_str_equal(job->public_key, request->public_key))
        return fail(error, FARM_ERROR_FORBIDDEN,
                    "job %s belongs to the key '%s'; only that key or an admin can cancel it", request->subject,
                    job->key_name);
    g_autofree char *reason = g_strdup_printf("cancelled by '%s'", request->key->name);
    return scheduler_cancel_job(request->db, job, reason, error) && db_commit(transaction, error);
}

bool handle_job_cancel(Request *request, GError **error)
{
    g_autoptr(Job) job = cancel_job(request, error) ? find_job(request, error) : NULL;
    return job && reply_json(request, MHD_HTTP_OK, job_view(request->services, job, VIEW_LISTED, error));
}
