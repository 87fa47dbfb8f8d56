#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/content/batch.h"
#include "common/net/wire.h"
#include "common/project/layout.h"
#include "workers/unit/gateway_state.h"
#include "workers/unit/step.h"

#include <string.h>

bool gateway_answer(const ApiCall *call, json_t *answer, GError **error)
{
    g_autoptr(json_t) owned = answer;
    g_autofree char *text = json_canonical(answer);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    return call->sink(line, strlen(line), call->context, error);
}

static bool pass_on(Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(GBytes) reply = api_call(api, call, error);
    return reply;
}

static json_t *read_body(const ApiCall *call, GError **error)
{
    if (call->body)
        return json_parse_bytes(call->body, "the request", error);
    return fail_null(error, FARM_ERROR_INVALID, "the request has no body");
}

static bool check_own(Gateway *gateway, const char *digest, GError **error)
{
    return job_blobs_has(gateway->blobs, digest) ||
           fail(error, FARM_ERROR_FORBIDDEN, "a job may only use its own files, and the results of its own units");
}

static bool list_toolchains(Gateway *gateway, Api *api G_GNUC_UNUSED, const ApiCall *call, GError **error)
{
    return gateway_answer(
        call, json_pack("{s[o]}", "toolchains", json_deep_copy(gateway->task->toolchain->description)), error);
}

/* Any worker with the same compiler may try. */
static json_t *wanted_fingerprint(Gateway *gateway)
{
    const Toolchain *own = gateway->task->toolchain;
    g_mutex_lock(&gateway->lock);
    bool needs_twin = gateway->needs_twin;
    g_mutex_unlock(&gateway->lock);
    g_autoptr(Inventory) inventory = needs_twin ? toolbox_current(gateway->task->worker->toolbox) : NULL;
    const Toolchain *now = inventory ? inventory_find(inventory, own->selector) : NULL;
    return json_sprintf("%s:%s", own->identity.hex, now ? now->stamp.hex : "");
}

/* The farm takes the unit only if the blobs that come with it have their digests. */
static bool send_unit(Gateway *gateway, Api *api, const ApiCall *call, const json_t *unit, GBytes *batch,
                      GError **error)
{
    size_t size = 0;
    char *blobs = batch ? (char *)g_bytes_get_data(batch, &size) : NULL;
    ApiCall whole = *call;
    whole.media_type = BATCH_MEDIA_TYPE;
    g_autoptr(GBytes) body = whole.body = batch_join(unit, &(GString){blobs, size});
    return gateway_pass_unit(gateway, api, &whole, error);
}

Digest gateway_lineage(const Gateway *gateway, const char *lineage)
{
    g_autofree char *text =
        g_strdup_printf("%.*s %s", DIGEST_LENGTH, lineage,
                        json_text_or(json_object_get(gateway->task->request, "settings"), "name", ""));
    return digest_of(text, strlen(text));
}

static bool submit_unit(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(GBytes) batch = NULL;
    g_autoptr(GBytes) line = call->body ? batch_split(call->body, &batch) : NULL;
    g_autoptr(json_t) unit = read_body(&(ApiCall){.body = line}, error);
    if (!unit)
        return false;
    g_autoptr(GPtrArray) digests = record_request_blobs(unit), enclosed = batch_digests(batch);
    bool has_news = false;
    list_each (const char, digest, enclosed)
        has_news |= !job_blobs_has(gateway->blobs, digest);
    /* The launcher may have taken the farm to have it. */
    list_each (const char, digest, digests)
        if (!job_blobs_has(gateway->blobs, digest) && !(digest && text_is_among(digest, text_list_words(enclosed))))
            return fail(error, FARM_ERROR_INCOMPLETE,
                        "a job may only use its own files, and the results of its own units");
    const System *system = gateway->task->toolchain->site->system;
    if (system ? g_strcmp0(json_text(unit, "environment"), system->digest) != 0
               : json_object_get(unit, "environment") != NULL)
        return fail(error, FARM_ERROR_FORBIDDEN, "a job's units run in its own environment");
    json_object_set_new(unit, "fingerprint", wanted_fingerprint(gateway));
    json_object_set_new(unit, "lineage", json_string(gateway_lineage(gateway, json_text_or(unit, "lineage", "")).hex));
    g_autoptr(GError) cause = NULL;
    if (!has_news && (send_unit(gateway, api, call, unit, NULL, &cause) || !error_is(cause, FARM_ERROR_INCOMPLETE)))
        return !cause || fail_with(error, &cause);
    if (!send_unit(gateway, api, call, unit, batch, error))
        return false;
    list_each (const char, digest, enclosed)
        job_blobs_add(gateway->blobs, digest);
    return true;
}

/* What the job has not shown is missing, whoever else has sent it. */
static bool find_missing(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(json_t) asked = read_body(call, error);
    g_autoptr(json_t) own = json_array(), others = json_array();
    json_each (digest, json_object_get(asked, "digests"))
        json_array_append(job_blobs_has(gateway->blobs, json_string_value(digest)) ? own : others, digest);
    g_autoptr(json_t) question = json_pack("{sO}", "digests", own);
    json_t *answer = asked ? api_json(api, "POST", call->target, question, error) : NULL;
    json_array_extend(json_object_get(answer, "missing"), others);
    return answer && gateway_answer(call, answer, error);
}

static bool fetch_blobs(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(json_t) asked = read_body(call, error);
    json_each (digest, json_object_get(asked, "digests"))
        if (!check_own(gateway, json_string_value(digest), error))
            return false;
    return asked && pass_on(api, call, error);
}

static char *blob_named_by(const ApiCall *call)
{
    return g_strndup(call->target + strlen("/v1/blobs/"), DIGEST_LENGTH);
}

static bool check_blob(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autofree char *digest = blob_named_by(call);
    return check_own(gateway, digest, error) && pass_on(api, call, error);
}

/* The farm takes these two only if the bytes have their digests. */
static bool put_blob(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autofree char *digest = blob_named_by(call);
    if (!pass_on(api, call, error))
        return false;
    job_blobs_add(gateway->blobs, digest);
    return true;
}

static bool put_batch(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    if (!pass_on(api, call, error))
        return false;
    g_autoptr(GPtrArray) digests = call->body ? batch_digests(call->body) : text_list_new();
    strv_each (digest, digests->pdata)
        job_blobs_add(gateway->blobs, digest);
    return true;
}

#define DIGEST "[0-9a-f]{64}"
#define QUERY "(\\?[a-z0-9=&]*)?"

static const struct {
    const char *method;
    const char *pattern;
    bool (*serve)(Gateway *gateway, Api *api, const ApiCall *call, GError **error);
} routes[] = {
    {"POST", "^" STEP_ROUTE "$", gateway_take_step},
    {"POST", "^/job/hit" QUERY "$", gateway_find_hit},
    {"GET", "^/v1/toolchains$", list_toolchains},
    {"GET", "^/v1/results/" DIGEST QUERY "$", gateway_look_up},
    {"GET", "^/v1/units/[0-9a-f]+" QUERY "$", gateway_await_unit},
    {"POST", "^/job/report$", gateway_take_report},
    {"POST", "^/v1/units" QUERY "$", submit_unit},
    {"POST", "^/v1/blobs/missing$", find_missing},
    {"POST", "^/v1/blobs$", put_batch},
    {"POST", "^/v1/blobs/fetch$", fetch_blobs},
    {"POST", "^/v1/blobs/" DIGEST "/check$", check_blob},
    {"PUT", "^/v1/blobs/" DIGEST "$", put_blob},
};

static bool count_upload(Gateway *gateway, const ApiCall *call, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    gateway->uploaded += call->body ? (int64_t)g_bytes_get_size(call->body) : call->file_size;
    return gateway->uploaded <= gateway->task->worker->max_disk ||
           fail(error, FARM_ERROR_TOO_LARGE, "the job has uploaded more than its disk limit");
}

static void *compile_routes(void *data G_GNUC_UNUSED)
{
    static GRegex *patterns[G_N_ELEMENTS(routes)];
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++)
        patterns[i] = g_regex_new(routes[i].pattern, G_REGEX_RAW, 0, NULL);
    return patterns;
}

static bool serve(Api *api, const ApiCall *call, void *context, GError **error)
{
    Gateway *gateway = context;
    static GOnce once = G_ONCE_INIT;
    GRegex **patterns = g_once(&once, compile_routes, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (!g_str_equal(call->method, routes[i].method) || !g_regex_match(patterns[i], call->target, 0, NULL) ||
            strstr(call->target, "lease"))
            continue;
        g_autofree char *target = g_strdup_printf("%s%clease=%s", call->target, strchr(call->target, '?') ? '&' : '?',
                                                  gateway->task->lease->grant->lease);
        char *lineage = strstr(target, "lineage=");
        if (lineage && strspn(lineage += strlen("lineage="), "0123456789abcdef") == DIGEST_LENGTH)
            memcpy(lineage, gateway_lineage(gateway, lineage).hex, DIGEST_LENGTH);
        ApiCall leased = *call;
        leased.target = target;
        return count_upload(gateway, call, error) && routes[i].serve(gateway, api, &leased, error);
    }
    return fail(error, FARM_ERROR_FORBIDDEN, "a job may only run units");
}

Gateway *gateway_open(const GatewayJob *job, int plan, GError **error)
{
    const Task *task = job->task;
    auto_fd int socket = wire_listen(plan, path_name(LAYOUT_JOB_SOCKET));
    if (socket < 0 ? !fail_errno(error, "cannot make the job's socket")
                   : !sandbox_give(plan, path_name(LAYOUT_JOB_SOCKET), error))
        return NULL;
    Gateway *gateway = g_new(Gateway, 1);
    *gateway = (Gateway){job,
                         task,
                         job_blobs_new(&job->files, task->worker->memo),
                         job->watch,
                         .units = shape_map_new(),
                         .records = shape_map_new(),
                         .nearest = shape_map_new(),
                         .misses = json_array()};
    g_mutex_init(&gateway->lock);
    gateway->relay = relay_start(g_steal_fd(&socket), task->worker->config, serve, gateway);
    return gateway;
}

void gateway_report(Gateway *gateway, json_t *result)
{
    g_clear_pointer(&gateway->relay, relay_stop);
    json_object_set_new(result, "units",
                        json_pack("{sI sI}", "compiled", gateway->compiled, "cached", gateway->cached));
    json_object_set_new(result, "passes",
                        json_pack("{sI sI}", "run", gateway->pass_runs, "cached", gateway->pass_hits));
    json_object_set_new(result, "microseconds_saved", json_integer(gateway->microseconds_saved));
    json_object_set(result, "misses", gateway->misses);
    json_t *records = json_array();
    map_each (digest, nothing, gateway->records)
        json_array_append_new(records, json_string(digest));
    json_object_set_new(result, "records", records);
}

void gateway_close(Gateway *gateway)
{
    g_clear_pointer(&gateway->relay, relay_stop);
    job_blobs_free(gateway->blobs);
    g_hash_table_unref(gateway->units);
    g_hash_table_unref(gateway->nearest);
    json_decref(gateway->misses);
    g_hash_table_unref(gateway->records);
    g_mutex_clear(&gateway->lock);
    g_free(gateway);
}
