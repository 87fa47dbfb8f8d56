/* What a worker asks: to register, for work, to go on with it, and to hand it in. */
#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "common/project/artifact.h"
#include "common/project/environment.h"
#include "common/project/target.h"
#include "server/db/logs.h"
#include "server/db/pools.h"
#include "server/db/purges.h"
#include "server/queue/dispatch.h"
#include "server/queue/scheduler.h"
#include "server/routes/blob_stream.h"
#include "server/routes/enclosed.h"

#define MAX_SLOTS 1024
#define MAX_MEMORY (MIB * GIB)

/* A worker chooses the id in its routes. The farm's id for it also covers its key, so no key can act as another's
 * worker. */
static Digest worker_id(const Request *request)
{
    g_autoptr(Hasher) hasher = hasher_new();
    hasher_add_text(hasher, request->public_key);
    hasher_add_text(hasher, request->subject);
    return hasher_finish(hasher);
}

static bool check_toolchain(const json_t *toolchain, GError **error)
{
    Digest digest;
    g_autoptr(Abilities) abilities = shape_decode(&abilities_shape, toolchain, error);
    if (!abilities)
        return false;
    if (!target_find(abilities->target) && g_strcmp0(abilities->target, ENVIRONMENT_OFFER_TARGET) != 0)
        return fail(error, FARM_ERROR_INVALID,
                    "a toolchain is for a target that this farm does not know; upgrade accelfarmd");
    strv_each (arch, abilities->archs)
        if (!text_check_name("an architecture", arch, error))
            return false;
    return text_check_name("a toolchain's name", json_text(toolchain, "name"), error) &&
           text_check_name("a toolchain's version", json_text(toolchain, "version"), error) &&
           json_digest(toolchain, "identity", &digest, error) &&
           (!json_object_get(toolchain, "stamp") || json_digest(toolchain, "stamp", &digest, error));
}

bool handle_worker_register(Request *request, GError **error)
{
    Db *db = request->db;
    g_autoptr(json_t) body = request_json(request, error);
    Digest id = worker_id(request);
    Worker worker = {id.hex,
                     request->namespace,
                     request->public_key,
                     json_text(body, "name"),
                     json_int(body, "slots"),
                     json_object_get(body, "toolchains"),
                     json_int(body, "memory"),
                     json_flag(body, "draining")};
    if (!body || !text_check_name("a worker's name", worker.name, error))
        return false;
    if (!json_is_array(worker.toolchains) || worker.slots < 1 || worker.slots > MAX_SLOTS || worker.memory < 0 ||
        worker.memory > MAX_MEMORY)
        return fail(error, FARM_ERROR_INVALID,
                    "a worker needs a list of 'toolchains' and 1 to %d 'slots', and has at most 1 PiB of 'memory'",
                    MAX_SLOTS);
    json_each (toolchain, worker.toolchains)
        if (!check_toolchain(toolchain, error))
            return false;

    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && workers_register(db, &worker, error) && pools_note_worker(db, &worker, error) &&
           (!json_flag(body, "restarted") || scheduler_release_worker(db, worker.id, "the worker died", true, error)) &&
           db_commit(transaction, error) && reply_json(request, MHD_HTTP_OK, json_object());
}

bool handle_worker_leave(Request *request, GError **error)
{
    Db *db = request->db;
    Digest id = worker_id(request);
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && scheduler_release_worker(db, id.hex, "the worker was stopped", false, error) &&
           workers_remove(db, id.hex, error) && db_commit(transaction, error) &&
           reply_json(request, MHD_HTTP_OK, json_object());
}

/* A worker sends a piece again when it missed the reply, so the part that is already here is skipped. */
static bool append_log(Db *db, const Action *action, const json_t *report, GError **error)
{
    size_t size;
    g_autofree uint8_t *data = g_base64_decode(json_text_or(report, "log", ""), &size);
    int64_t have = action->log_size - action->log_start;
    size_t skip = (size_t)(have - CLAMP(json_int(report, "offset"), 0, have));
    return skip >= size || have > MAX_LOG_SIZE + MIB || logs_append(db, action->id, data + skip, size - skip, error);
}

typedef struct {
    const char *worker;
    const json_t *reports;
    json_t *lost;
} Heartbeat;

static bool write_heartbeat(Db *db, void *context, GError **error)
{
    const Heartbeat *heartbeat = context;
    json_each (report, heartbeat->reports)
        if (!actions_renew(db, heartbeat->worker, json_text(report, "lease"),
                           CLAMP(json_int(report, "memory"), 0, MAX_MEMORY), error))
            return false;
    g_autoptr(GPtrArray) held =
        json_array_size(heartbeat->reports) > 0 ? actions_running_on(db, heartbeat->worker, error) : shape_list_new();
    g_autoptr(GHashTable) by_lease = g_hash_table_new(g_str_hash, g_str_equal);
    list_each (Action, action, held)
        g_hash_table_insert(by_lease, (char *)action->lease, action);
    json_each (report, heartbeat->reports) {
        const Action *action = g_hash_table_lookup(by_lease, json_text_or(report, "lease", ""));
        if (!action)
            json_array_append(heartbeat->lost, json_object_get(report, "lease"));
        else if (!append_log(db, action, report, error))
            return false;
    }
    return held && workers_touch(db, heartbeat->worker, g_get_real_time(), error);
}

bool handle_worker_heartbeat(Request *request, GError **error)
{
    Digest id = worker_id(request);
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(Worker) worker = body ? workers_get(request->db, id.hex, NULL, error) : NULL;
    g_autoptr(json_t) lost = json_array();
    Heartbeat heartbeat = {id.hex, json_object_get(body, "leases"), lost};
    return worker && db_write_together(request->db, QUEUE_OF(id.hex), write_heartbeat, &heartbeat, error) &&
           reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "lost", lost));
}

/* On the farm's clock. A long poll's handler runs again long after that. */
static int64_t arrival_of(const Request *request)
{
    return g_get_real_time() - (g_get_monotonic_time() - request->arrived_at);
}

/* The blobs that came with a unit go with its lease, since no worker is likely to have them. */
static bool reply_grant(Request *request, const Dispatch *dispatch, GError **error)
{
    const Action *grant = dispatch->grant;
    if (!grant)
        return reply_json(request, MHD_HTTP_OK, json_pack("{sn}", "lease"));
    g_autoptr(Action) body = actions_get_request(request->db, grant->id, error);
    int64_t purged_at = 0;
    if (!body || (g_str_equal(grant->kind, "job") && !purges_last(request->db, request->namespace, &purged_at, error)))
        return false;
    g_autoptr(json_t) head =
        json_pack("{ss sb sI ss ss sI sO}", "lease", grant->lease, "no_cache", grant->no_cache, "purged_at",
                  (json_int_t)purged_at, "kind", grant->kind, "toolchain", grant->selector, "farm_slots",
                  (json_int_t)dispatch->farm_slots, "request", body->request);
    g_autoptr(GPtrArray) blobs = text_list_new();
    Digest digest;
    json_each (hex, g_str_equal(grant->kind, "unit") ? json_object_get(body->request, "enclosed") : NULL)
        if (digest_parse(json_string_value(hex), &digest) && store_size(request->storage->store, &digest) >= 0)
            g_ptr_array_add(blobs, g_strdup(digest.hex));
    return blobs->len > 0 ? reply_blobs(request, head, g_steal_pointer(&blobs))
                          : reply_json(request, MHD_HTTP_OK, g_steal_pointer(&head));
}

static bool write_poll(Db *db, void *dispatch, GError **error)
{
    return dispatch_run(db, dispatch, error);
}

/* Only a look tells which topics to watch. So after the first, there may be news that this request has missed. */
static bool look_for_work(Request *request, Dispatch *dispatch, bool *may_wait, GError **error)
{
    g_autofree char *watched = g_strdup(request->waiter.topic);
    *may_wait = watched && request_watch(request, watched);
    uint64_t news = waiters_last_news(request->waiters);
    if (!db_write_lightly(request->db, QUEUE_OF(dispatch->worker), write_poll, dispatch, error))
        return false;
    if (dispatch->refusal)
        return fail_with(error, &dispatch->refusal);
    waiters_settle(request->waiters, &request->waiter, text_list_words(dispatch->left));
    g_autofree char *topics = text_join("\n", text_list_words(dispatch->topics));
    if (dispatch->grant || dispatch->silent)
        *may_wait = false;
    else if (g_strcmp0(watched, topics) != 0 && (*may_wait = request_watch(request, topics)))
        waiters_catch_up(request->waiters, &request->waiter, news);
    return true;
}

bool handle_lease_take(Request *request, GError **error)
{
    Digest id = worker_id(request);
    const char *kind = request_parameter(request, "kind");
    if (kind && !g_strv_contains(WORDS("job", "unit"), kind))
        return fail(error, FARM_ERROR_INVALID, "'kind' must be job or unit");
    g_auto(Dispatch) dispatch = {id.hex, kind ? kind : "job", arrival_of(request)};
    bool may_wait;
    return look_for_work(request, &dispatch, &may_wait, error) && (may_wait || reply_grant(request, &dispatch, error));
}

static bool check_success(const Request *request, const Result *result, GError **error)
{
    Digest digest;
    if (!json_digest(result->toolchain, "identity", &digest, error) ||
        !json_digest(result->toolchain, "stamp", &digest, error) ||
        (result->artifacts && !artifacts_check(result->artifacts, error)))
        return false;
    if (result->reused)
        return true;
    if (!result->artifacts && (!*result->record.hex || !result->blobs))
        return fail(error, FARM_ERROR_INVALID, "a unit's result needs its 'record', and a list of 'blobs'");
    g_autoptr(GPtrArray) digests = result->artifacts ? artifacts_digests(result->artifacts) : text_list_new();
    if (!result->artifacts) {
        text_list_extend(digests, result->blobs);
        text_list_extend(digests, WORDS(result->record.hex));
    }
    return storage_require(request->storage, request->namespace, digests, error);
}

/* A job that failed may still return files. */
static bool check_failure(const Request *request, const Report *report, GError **error)
{
    const json_t *artifacts = json_object_get(report->whole, "artifacts");
    g_autoptr(GPtrArray) digests = artifacts && artifacts_check(artifacts, error) ? artifacts_digests(artifacts) : NULL;
    return !artifacts || (digests && storage_require(request->storage, request->namespace, digests, error));
}

static bool check_report(const Action *action, const Report *report, GError **error)
{
    if (!action->id)
        return fail(error, FARM_ERROR_GONE,
                    "this worker does not hold that lease: it lapsed, or the work was cancelled");
    return !report->result ||
           g_str_equal(action->kind, "job") == (report->result->artifacts || report->result->reused) ||
           fail(error, FARM_ERROR_INVALID, "a job's result has 'artifacts', and a unit's has 'record'");
}

typedef struct {
    const char *lease;
    const Report *report;
    bool wants_next;
    Dispatch *next;
    Action *action;
    GError *refusal;
} Ending;

/* It shares its commit with others, so a refusal is no failure here. */
static bool write_ending(Db *db, void *context, GError **error)
{
    Ending *ending = context;
    ending->action = actions_find_held(db, ending->next->worker, ending->lease, error);
    if (!ending->action || !check_report(ending->action, ending->report, &ending->refusal))
        return ending->action;
    ending->next->kind = ending->action->kind;
    return scheduler_finish(db, ending->action, ending->report, error) &&
           (!ending->wants_next || dispatch_run(db, ending->next, error));
}

bool handle_lease_finish(Request *request, GError **error)
{
    Digest id = worker_id(request);
    g_autoptr(GPtrArray) enclosed = text_list_new();
    g_autoptr(json_t) body = enclosed_json(request, enclosed, error);
    if (!body)
        return false;
    Report report = {json_text_or(body, "state", ""), json_text(body, "message"), json_object_get(body, "result")};
    if (!g_strv_contains(WORDS("succeeded", "failed", "error", "crowded"), report.state))
        return fail(error, FARM_ERROR_INVALID, "'state' must be succeeded, failed, error or crowded");
    bool succeeded = g_str_equal(report.state, "succeeded");
    g_autoptr(Result) result =
        succeeded ? shape_decode(&result_shape, report.whole ? report.whole : json_null(), error) : NULL;
    if (succeeded ? !result || !check_success(request, result, error) : !check_failure(request, &report, error))
        return false;
    report.result = result;

    g_auto(Dispatch) next = {id.hex, .asked_at = arrival_of(request)};
    Ending ending = {json_text(body, "lease"), &report, json_flag(body, "next"), &next};
    bool written = db_write_together(request->db, QUEUE_OF(id.hex), write_ending, &ending, error);
    g_autoptr(Action) action = ending.action;
    g_autoptr(GError) refusal = ending.refusal;
    if (!written || refusal)
        return written && fail_with(error, &refusal);
    if (!g_str_equal(report.state, "crowded"))
        activity_note_report(request->services->activity, action, report.state, report.whole,
                             result && !result->artifacts && result->keep);
    return reply_grant(request, &next, error);
}
