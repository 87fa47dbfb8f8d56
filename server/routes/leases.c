#include "server/routes/routes.h"

#include "common/artifact.h"
#include "common/toolchain.h"
#include "server/activity.h"
#include "server/db/units.h"
#include "server/db/workers.h"
#include "server/routes/worker_id.h"
#include "server/scheduler.h"
#include "server/storage.h"

bool handle_lease_take(Request *request, GError **error)
{
    Db *db = request->farm->db;
    Digest id = worker_id(request);
    const char *given = request_parameter(request, "kind"), *kind = given ? given : "job";
    g_autofree char *topic = actions_queue_topic(request->namespace, kind);
    bool may_wait = request_watch(request, topic);

    g_autoptr(Transaction) transaction = db_begin(db, error);
    g_autoptr(json_t) worker = transaction ? workers_touch(db, id.hex, request->public_key, error) : NULL;
    g_autoptr(json_t) action = worker ? actions_lease(db, worker, kind, error) : NULL;
    if (json_is_null(action))
        return may_wait || reply_json(request, MHD_HTTP_OK, json_pack("{sn}", "lease"));
    /* A job sends its units to all the workers that have its toolchain. */
    g_autoptr(json_t) capacity =
        action ? workers_capacity(db, request->namespace, json_text(action, "selector"), error) : NULL;
    return capacity && db_commit(transaction, error) &&
           reply_json(request, MHD_HTTP_OK,
                      json_pack("{ss ss ss sO sI}", "lease", json_text(action, "lease"), "kind", kind, "toolchain",
                                json_text(action, "selector"), "request", json_object_get(action, "request"),
                                "farm_slots", (json_int_t)json_int(capacity, "slots")));
}

static bool check_success(const Request *request, const json_t *result, GError **error)
{
    const json_t *artifacts = json_object_get(result, "artifacts"), *toolchain = json_object_get(result, "toolchain");
    Digest digest;
    if (!json_digest(toolchain, "identity", &digest, error) || !json_digest(toolchain, "stamp", &digest, error) ||
        !(artifacts ? artifacts_check(artifacts, error) : json_digest(result, "record", &digest, error)))
        return false;
    g_autoptr(GPtrArray) digests =
        artifacts ? artifacts_digests(artifacts) : json_to_words(json_object_get(result, "blobs"));
    if (!artifacts)
        g_ptr_array_add(digests, g_strdup(digest.hex));
    return storage_require(request->farm, request->namespace, digests, error);
}

static bool keep(Db *db, const json_t *action, const json_t *result, GError **error)
{
    bool is_job = g_str_equal(json_text(action, "kind"), "job");
    if (is_job != (json_object_get(result, "artifacts") != NULL))
        return fail(error, FARM_ERROR_INVALID, "a job's result has 'artifacts', and a unit's has 'record'");
    if (is_job) {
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
    return actions_finish(farm->db, json_text(action, "id"), state, message, result, error) &&
           (!g_str_equal(state, "succeeded") || keep(farm->db, action, result, error));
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

    g_autoptr(Transaction) transaction = db_begin(db, error);
    g_autoptr(json_t) action = transaction ? actions_renew(db, id.hex, json_text(body, "lease"), error) : NULL;
    if (json_is_null(action))
        return fail(error, FARM_ERROR_GONE,
                    "this worker does not hold that lease: it lapsed, or the work was cancelled");
    if (!action || !record(request->farm, action, body, error) || !db_commit(transaction, error))
        return false;
    db_end(g_steal_pointer(&transaction));
    activity_note_report(request->farm, action, body);
    return reply_json(request, MHD_HTTP_OK, json_object());
}
