#include "server/routes/routes.h"

#include "common/artifact.h"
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
    return action && db_commit(transaction, error) &&
           reply_json(request, MHD_HTTP_OK,
                      json_pack("{ss ss ss sO}", "lease", json_text(action, "lease"), "kind", kind, "toolchain",
                                json_text(action, "selector"), "request", json_object_get(action, "request")));
}

static bool check_success(const Request *request, const json_t *result, GError **error)
{
    const json_t *artifacts = json_object_get(result, "artifacts"), *toolchain = json_object_get(result, "toolchain");
    Digest digest;
    if (!artifacts_check(artifacts, error) || !json_digest(toolchain, "identity", &digest, error) ||
        !json_digest(toolchain, "stamp", &digest, error))
        return false;
    g_autoptr(GPtrArray) digests = artifacts_digests(artifacts);
    return storage_require(request->farm, request->namespace, digests, error);
}

static bool record(const Farm *farm, const json_t *action, const json_t *body, GError **error)
{
    const char *state = json_text(body, "state"), *message = json_text(body, "message");
    const json_t *result = json_object_get(body, "result");
    if (g_str_equal(state, "error"))
        return scheduler_retry(farm, action, message ? message : "the worker failed", true, error);
    g_autofree char *fingerprint = toolchain_fingerprint(json_object_get(result, "toolchain"));
    return actions_finish(farm->db, json_text(action, "id"), state, message, result, error) &&
           (!g_str_equal(state, "succeeded") || results_keep(farm->db, action, fingerprint, error));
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
    return action && record(request->farm, action, body, error) && db_commit(transaction, error) &&
           reply_json(request, MHD_HTTP_OK, json_object());
}
