#include "server/routes/routes.h"

#include "common/project/artifact.h"
#include "common/project/toolchain.h"
#include "server/activity/activity.h"
#include "server/db/purges.h"
#include "server/db/units.h"
#include "server/queue/dispatch.h"
#include "server/queue/scheduler.h"
#include "server/routes/worker_id.h"
#include "server/store/storage.h"

/* On the farm's clock. A long poll's handler runs again long after that. */
static int64_t arrival_of(const Request *request)
{
    return g_get_real_time() - (g_get_monotonic_time() - request->arrived_at);
}

/* What the worker is told of its lease. */
static json_t *describe_grant(Db *db, json_t *grant, GError **error)
{
    if (!grant)
        return json_pack("{sn}", "lease");
    g_autoptr(json_t) body = actions_get_request(db, json_text(grant, "id"), error);
    json_object_del(grant, "id");
    return body && json_object_update(grant, body) == 0 ? json_incref(grant) : NULL;
}

typedef struct {
    Request *request;
    Dispatch *dispatch;
    bool may_wait;
} Poll;

/* No action can be queued while this transaction lasts, so watching may start after the look. */
static bool write_poll(Db *db, void *context, GError **error)
{
    Poll *poll = context;
    Request *request = poll->request;
    Dispatch *dispatch = poll->dispatch;
    if (!dispatch_run(db, dispatch, error))
        return false;
    if (dispatch->refusal)
        return true;
    waiters_settle(request->waiters, &request->waiter, text_list_words(dispatch->left));
    g_autofree char *topics = text_join("\n", text_list_words(dispatch->topics));
    poll->may_wait = !dispatch->grant && !dispatch->silent && request_watch(request, topics);
    return true;
}

bool handle_lease_take(Request *request, GError **error)
{
    Db *db = request->farm->db;
    Digest id = worker_id(request);
    const char *kind = request_parameter(request, "kind");
    if (kind && !g_strv_contains(WORDS("job", "unit"), kind))
        return fail(error, FARM_ERROR_INVALID, "'kind' must be job or unit");
    g_auto(Dispatch) dispatch = {id.hex, kind ? kind : "job", arrival_of(request)};
    Poll poll = {request, &dispatch};
    if (!db_write_lightly(db, write_poll, &poll, error))
        return false;
    if (dispatch.refusal)
        return fail_with(error, &dispatch.refusal);
    return poll.may_wait || reply_json(request, MHD_HTTP_OK, describe_grant(db, dispatch.grant, error));
}

static bool check_success(const Request *request, const json_t *result, GError **error)
{
    const json_t *artifacts = json_object_get(result, "artifacts"), *toolchain = json_object_get(result, "toolchain");
    Digest digest;
    if (!json_digest(toolchain, "identity", &digest, error) || !json_digest(toolchain, "stamp", &digest, error) ||
        !(artifacts ? artifacts_check(artifacts, error) : json_digest(result, "record", &digest, error)))
        return false;
    if (!artifacts && !json_is_array(json_object_get(result, "blobs")))
        return fail(error, FARM_ERROR_INVALID, "a unit's result needs a list of 'blobs'");
    g_autoptr(GPtrArray) digests =
        artifacts ? artifacts_digests(artifacts) : json_to_words(json_object_get(result, "blobs"));
    if (!artifacts)
        g_ptr_array_add(digests, g_strdup(digest.hex));
    return storage_require(request->farm, request->namespace, digests, error);
}

static bool keep(Db *db, const json_t *action, const json_t *result, GError **error)
{
    if (g_str_equal(json_text(action, "kind"), "job")) {
        g_autofree char *fingerprint = toolchain_fingerprint(json_object_get(result, "toolchain"));
        return results_keep(db, action, fingerprint, error);
    }
    if (!json_flag(result, "keep"))
        return true;
    g_autoptr(json_t) whole = actions_get_body(db, json_text(action, "id"), error);
    return whole && units_keep(db, whole, result, error);
}

static bool record(const Farm *farm, const json_t *action, const json_t *body, GError **error)
{
    const char *state = json_text(body, "state"), *message = json_text(body, "message");
    const json_t *result = json_object_get(body, "result");
    if (g_str_equal(state, "error"))
        return scheduler_retry(farm, action, message ? message : "the worker failed", true, error);
    bool purged = false;
    if (g_str_equal(state, "succeeded") && !purges_touch(farm->db, action, result, &purged, error))
        return false;
    if (purged)
        return scheduler_retry(farm, action, "a compile that it used may have been purged", false, error);
    return actions_finish(farm->db, action, state, message, result, error) &&
           (!g_str_equal(state, "succeeded") || keep(farm->db, action, result, error));
}

typedef struct {
    const Farm *farm;
    const json_t *body;
    Dispatch *next;
    json_t *action;
    GError *refusal;
} Report;

static void report_clear(Report *report)
{
    json_decref(report->action);
    g_clear_error(&report->refusal);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Report, report_clear)

static bool check_report(const json_t *action, const json_t *body, GError **error)
{
    if (json_is_null(action))
        return fail(error, FARM_ERROR_GONE,
                    "this worker does not hold that lease: it lapsed, or the work was cancelled");
    bool has_artifacts = json_object_get(json_object_get(body, "result"), "artifacts");
    return !g_str_equal(json_text(body, "state"), "succeeded") ||
           g_str_equal(json_text(action, "kind"), "job") == has_artifacts ||
           fail(error, FARM_ERROR_INVALID, "a job's result has 'artifacts', and a unit's has 'record'");
}

/* It shares its commit with others, so a refusal is no failure here. */
static bool write_report(Db *db, void *context, GError **error)
{
    Report *report = context;
    report->action = actions_find_held(db, report->next->worker, json_text(report->body, "lease"), error);
    if (!report->action || !check_report(report->action, report->body, &report->refusal))
        return report->action;
    report->next->kind = json_text(report->action, "kind");
    return record(report->farm, report->action, report->body, error) &&
           (!json_flag(report->body, "next") || dispatch_run(db, report->next, error));
}

bool handle_lease_finish(Request *request, GError **error)
{
    Db *db = request->farm->db;
    Digest id = worker_id(request);
    g_autoptr(json_t) body = request_json(request, error);
    if (!body)
        return false;
    const char *state = json_text_or(body, "state", "");
    json_t *result = json_object_get(body, "result");
    if (!g_strv_contains(WORDS("succeeded", "failed", "error"), state))
        return fail(error, FARM_ERROR_INVALID, "'state' must be succeeded, failed or error");
    if (!g_str_equal(state, "succeeded"))
        json_object_del(result, "artifacts");
    else if (!check_success(request, result, error))
        return false;

    g_auto(Dispatch) next = {id.hex, .asked_at = arrival_of(request)};
    g_auto(Report) report = {request->farm, body, &next};
    if (!db_write_together(db, write_report, &report, error))
        return false;
    if (report.refusal)
        return fail_with(error, &report.refusal);
    activity_note_report(request->farm, report.action, body);
    return reply_json(request, MHD_HTTP_OK, describe_grant(db, next.grant, error));
}
