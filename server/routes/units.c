#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "common/observe/record.h"
#include "common/project/toolchain.h"
#include "server/activity/activity.h"
#include "server/db/units.h"
#include "server/db/workers.h"
#include "server/queue/matching.h"
#include "server/queue/scheduler.h"
#include "server/routes/blob_stream.h"
#include "server/store/storage.h"

/* Outputs up to this size go with the record that is likeliest to hold, so that a hit is one round trip. */
#define SENT_UNASKED (32 * MIB)

bool handle_toolchains(Request *request, GError **error)
{
    g_autoptr(json_t) offers = workers_toolchains(request->farm->db, request->namespace, error);
    if (offers && request->farm->is_changing)
        return fail(error, FARM_ERROR_UNREACHABLE, "the farm is restarting");
    g_autoptr(json_t) toolchains = json_array();
    json_each (offer, offers) {
        json_t *toolchain = json_object_get(offer, "toolchain");
        if (!*json_text(offer, "fingerprint"))
            json_object_del(toolchain, "stamp");
        json_object_set(toolchain, "contents", json_object_get(offer, "contents"));
        json_array_append(toolchains, toolchain);
    }
    return offers && reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "toolchains", toolchains));
}

/* A worker asks only for a job that it runs. Gives that job's action, or JSON null for any other caller. */
static json_t *find_parent(const Request *request, GError **error)
{
    if (request->role != ROLE_WORKER)
        return json_null();
    json_t *action =
        actions_find_lease(request->farm->db, request->namespace, request_parameter(request, "lease"), error);
    if (!json_is_null(action))
        return action;
    fail(error, FARM_ERROR_FORBIDDEN, "a worker may run units only for a job whose lease it holds");
    return NULL;
}

static json_t *vouch_for(const Farm *farm, const json_t *row)
{
    g_autoptr(GString) text = record_signed_text(json_text(row, "record"));
    g_autofree char *signature = key_sign(&farm->key, text);
    return json_pack("{ss ss}", "record", json_text(row, "record"), "signature", signature);
}

/* Adds the row's record, and its outputs if they are small, unless one of them is gone. */
static bool choose_blobs(const Request *request, const json_t *row, GPtrArray *chosen, GError **error)
{
    g_autoptr(GPtrArray) digests = json_to_words(json_object_get(row, "blobs"));
    g_ptr_array_insert(digests, 0, g_strdup(json_text(row, "record")));
    int64_t total = 0;
    strv_each (hex, digests->pdata) {
        Digest digest;
        int64_t size = -1;
        if (digest_parse(hex, &digest) && !storage_size(request->farm, request->namespace, &digest, &size, error))
            return false;
        if (size < 0)
            return true;
        total += size;
    }
    if (total > SENT_UNASKED)
        g_ptr_array_set_size(digests, 1);
    g_ptr_array_extend_and_steal(chosen, g_steal_pointer(&digests));
    return true;
}

static bool add_earlier(const Request *request, json_t *head, GPtrArray *blobs, GError **error)
{
    g_autoptr(json_t) row =
        units_find_earlier(request->farm->db, request->namespace, request_parameter(request, "lineage"),
                           request_parameter(request, "place"), error);
    if (!json_is_object(row))
        return row;
    json_object_set_new(head, "earlier", vouch_for(request->farm, row));
    return choose_blobs(request, row, blobs, error);
}

bool handle_unit_lookup(Request *request, GError **error)
{
    Digest key;
    if (!digest_parse(request->subject, &key))
        return fail(error, FARM_ERROR_INVALID, "a command's key must be a SHA-256 digest in lower-case hex");
    g_autoptr(json_t) parent = find_parent(request, error);
    if (!parent)
        return false;
    g_autoptr(json_t) rows =
        json_int(parent, "fresh") ? json_array() : units_find(request->farm->db, request->namespace, &key, error);
    activity_note_lookup(request->farm, request->namespace, parent, rows);
    g_autoptr(json_t) head = json_pack("{s[] sb}", "records", "fresh", json_int(parent, "fresh") != 0);
    g_autoptr(GPtrArray) blobs = text_list_new();
    json_each (row, rows) {
        if (blobs->len == 0 && !choose_blobs(request, row, blobs, error))
            return false;
        if (blobs->len > 0)
            json_array_append_new(json_object_get(head, "records"), vouch_for(request->farm, row));
    }
    return rows && (blobs->len > 0 || add_earlier(request, head, blobs, error)) &&
           reply_blobs(request, head, g_steal_pointer(&blobs));
}

static bool check_unit(const Request *request, const json_t *unit, GError **error)
{
    const json_t *command = json_object_get(unit, "command");
    Digest digest;
    if (!json_is_string(json_array_get(json_object_get(command, "argv"), 0)) || !json_text(command, "directory"))
        return fail(error, FARM_ERROR_INVALID, "a unit's command needs 'argv' and 'directory'");
    g_autoptr(GPtrArray) digests = record_request_blobs(unit);
    return json_digest(unit, "lineage", &digest, error) && json_digest(unit, "place", &digest, error) &&
           storage_require(request->farm, request->namespace, digests, error);
}

/* Those of `offers` that can run a unit. `wanted` is how their fingerprint must start. A draining worker still runs the
 * units of its own jobs. */
static json_t *find_fitting(const json_t *offers, const char *selector, const char *wanted, const json_t *parent,
                            GError **error)
{
    g_autoptr(json_t) fitting = json_array();
    json_each (offer, offers)
        if (g_str_has_prefix(json_text(offer, "fingerprint"), wanted) &&
            (json_is_object(parent) || !json_int(offer, "draining")))
            json_array_append(fitting, offer);
    if (json_array_size(fitting) > 0)
        return g_steal_pointer(&fitting);
    if (offers)
        fail(error, FARM_ERROR_NO_TOOLCHAIN, "no worker offers that build of %.200s now", selector);
    return NULL;
}

static json_t *find_offers(const Request *request, const char *selector, GError **error)
{
    return workers_distinct_offers(request->farm->db, request->namespace, selector, g_get_real_time(), error);
}

/* A job's code writes its units, so it is the job that says how much memory they may take. */
static json_t *need_of(json_t *unit, const json_t *parent, GError **error)
{
    int64_t memory = json_int(parent, "memory");
    if (!json_is_object(parent) && *json_text_or(unit, "memory", "") &&
        !text_parse_size(json_text(unit, "memory"), &memory, error))
        return NULL;
    json_object_del(unit, "memory");
    if (memory == 0)
        return json_object();
    json_object_set_new(unit, "memory", json_sprintf("%" G_GINT64_FORMAT, memory));
    return json_pack("{sI}", "memory", (json_int_t)memory);
}

bool handle_unit_submit(Request *request, GError **error)
{
    g_autoptr(json_t) parent = find_parent(request, error);
    g_autoptr(json_t) unit = parent ? request_json(request, error) : NULL;
    if (!unit || !check_unit(request, unit, error))
        return false;
    const char *selector = json_text_or(parent, "selector", json_text_or(unit, "toolchain", ""));
    const char *wanted = json_text_or(unit, "fingerprint", "");
    g_autoptr(json_t) need = need_of(unit, parent, error);
    g_autoptr(json_t) all = need ? find_offers(request, selector, error) : NULL;
    g_autoptr(json_t) offers = find_fitting(all, selector, wanted, parent, error);
    if (!offers || !matching_keep_roomy(offers, need, error))
        return false;

    /* Two machines' copies of a file seldom have one time, and mostly that changes nothing. */
    g_autoptr(json_t) timeless = json_copy(unit);
    if (!json_flag(json_object_get(unit, "command"), "timed") && !json_flag(unit, "again"))
        json_object_del(timeless, "times");
    json_object_set(unit, "key", json_object_get(request->key, "name"));
    Lane lane = {request->namespace,
                 "unit",
                 selector,
                 wanted,
                 json_text_or(parent, "owner", request->public_key),
                 need,
                 .slots = matching_slots(all, selector)};
    NewAction action = {lane, unit, json_canonical_digest(timeless),
                        json_int(parent, "fresh") || json_flag(unit, "no_cache"), parent};
    g_autoptr(json_t) queued = scheduler_submit_unit(request->farm, &action, offers, error);
    return queued && reply_json(request, MHD_HTTP_CREATED, json_pack("{ss}", "id", json_text(queued, "id")));
}

static bool reply_unit(Request *request, const json_t *action, GError **error)
{
    g_autoptr(json_t) head = json_pack("{ss ss* s[]}", "state", json_text(action, "state"), "message",
                                       json_text(action, "message"), "records");
    g_autoptr(GPtrArray) blobs = text_list_new();
    if (g_str_equal(json_text(action, "state"), "succeeded")) {
        g_autoptr(json_t) result = actions_get_result(request->farm->db, json_text(action, "id"), error);
        if (!result || !choose_blobs(request, json_object_get(result, "result"), blobs, error))
            return false;
        json_array_append_new(json_object_get(head, "records"),
                              vouch_for(request->farm, json_object_get(result, "result")));
    }
    return reply_blobs(request, head, g_steal_pointer(&blobs));
}

bool handle_unit_get(Request *request, GError **error)
{
    Db *db = request->farm->db;
    bool may_wait = request_watch(request, request->subject);
    g_autoptr(json_t) parent = find_parent(request, error);
    g_autoptr(json_t) action = parent ? actions_get(db, request->subject, error) : NULL;
    if (!action)
        return false;
    if (g_strcmp0(json_text(action, "namespace"), request->namespace) != 0 ||
        !g_str_equal(json_text(action, "kind"), "unit"))
        return fail(error, FARM_ERROR_NOT_FOUND, "there is no such unit");
    if (json_int(action, "finished_at") || may_wait)
        return !json_int(action, "finished_at") || reply_unit(request, action, error);

    /* The caller would otherwise wait for a toolchain that has gone, or changed. */
    if (g_str_equal(json_text(action, "state"), "queued")) {
        const char *selector = json_text(action, "selector");
        g_autoptr(json_t) all = find_offers(request, selector, error);
        if (!db_discard(find_fitting(all, selector, json_text(action, "wanted"), parent, error)))
            return false;
    }
    return units_watch(db, request->subject, json_text(parent, "worker_id"), error) &&
           reply_unit(request, action, error);
}
