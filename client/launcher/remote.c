#include "client/launcher/remote.h"

#include "client/launcher/agent.h"
#include "common/base/fs.h"
#include "common/net/reply.h"
#include "common/net/transfer.h"
#include "common/project/toolchain.h"

#include <unistd.h>

#define POLL_SECONDS 2
#define PATIENCE_SECONDS 20
#define JOB_PATIENCE_SECONDS 900
#define SLOW_MICROSECONDS (G_USEC_PER_SEC / 2)
#define RETRY_SECONDS 30

bool remote_connect(Launch *launch, GError **error)
{
    bool in_job = launch->invocation->mode == MODE_IN_JOB;
    if (launch->api)
        return true;
    launch->config = in_job ? NULL : config_find(error);
    if (!launch->config && !in_job)
        return false;
    launch->api = api_new(launch->config, NULL);
    api_set_patience(launch->api, in_job ? JOB_PATIENCE_SECONDS : 0);
    return true;
}

void remote_be_patient(const Launch *launch)
{
    if (launch->config && !invocation_may_fall_back(launch->invocation))
        api_set_patience(launch->api, PATIENCE_SECONDS);
}

char *remote_file(const Launch *launch, const char *name)
{
    return g_strdup_printf("%s/%.16s.%s", launch->folder, config_digest(launch->config).hex, name);
}

static char *silence_file(const Launch *launch)
{
    return launch->config ? g_strdup_printf("%s/%.16s.silent", launch->folder, agent_route(launch->config).hex) : NULL;
}

bool remote_is_slow_to_fail(const Launch *launch)
{
    g_autofree char *path = silence_file(launch);
    struct stat status;
    if (!path || stat(path, &status) < 0)
        return false;
    return ABS(g_get_real_time() / G_USEC_PER_SEC - status.st_mtime) < RETRY_SECONDS ||
           utimensat(AT_FDCWD, path, NULL, 0) < 0;
}

/* A call that had patience took long by design. */
static void note_outcome(const Launch *launch, int64_t started, const GError *cause)
{
    g_autofree char *path = silence_file(launch);
    int64_t waited = g_get_monotonic_time() - started;
    if (path && !error_is(cause, FARM_ERROR_UNREACHABLE))
        unlink(path);
    else if (path && waited > SLOW_MICROSECONDS && waited < PATIENCE_SECONDS * G_TIME_SPAN_SECOND)
        g_file_set_contents_full(path, "", 0, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
}

GBytes *remote_call(const Launch *launch, const ApiCall *call, GError **error)
{
    int64_t started = g_get_monotonic_time();
    GBytes *reply = api_call(launch->api, call, error);
    note_outcome(launch, started, *error);
    return reply;
}

static json_t *get(const Launch *launch, const char *target, int wait_seconds, GError **error)
{
    int64_t started = g_get_monotonic_time();
    g_autoptr(GPtrArray) stored = text_list_new();
    ApiCall call = {"GET", target, .wait_seconds = wait_seconds, .impatient = !wait_seconds};
    json_t *head = reply_receive(launch->api, &call, local_cache_store(launch->cache), stored, error);
    note_outcome(launch, started, *error);
    local_cache_grew(launch->cache, stored);
    return head;
}

json_t *remote_lookup(const Launch *launch, GError **error)
{
    g_autofree char *target =
        g_strdup_printf("/v1/results/%s?lineage=%s&place=%s", launch->key.hex, launch->lineage.hex, launch->place.hex);
    return get(launch, target, 0, error);
}

static bool download(const Launch *launch, const GPtrArray *digests, GError **error)
{
    Store *store = local_cache_store(launch->cache);
    g_autoptr(GPtrArray) lacking = g_ptr_array_new();
    for (unsigned i = 0; i < digests->len; i++) {
        Digest digest;
        if (!digest_parse(digests->pdata[i], &digest) || store_size(store, &digest) < 0)
            g_ptr_array_add(lacking, digests->pdata[i]);
    }
    bool whole = transfer_download(launch->api, store, lacking, error);
    local_cache_grew(launch->cache, lacking);
    return whole;
}

Record *remote_record(const Launch *launch, const json_t *vouched, GError **error)
{
    Digest digest;
    if (!json_digest(vouched, "record", &digest, error))
        return NULL;
    /* A job has no key to check with. What reaches it comes through its own worker. */
    g_autoptr(GString) text = record_signed_text(digest.hex);
    if (launch->config && !key_verify(&launch->config->farm_key, text, json_text(vouched, "signature"))) {
        fail(error, FARM_ERROR_FORBIDDEN, "a result does not bear the signature of the farm whose key is in %s",
             launch->config->origin);
        return NULL;
    }
    g_autoptr(GPtrArray) digests = g_ptr_array_new();
    g_ptr_array_add(digests, digest.hex);
    return download(launch, digests, error) ? record_load(local_cache_store(launch->cache), &digest, error) : NULL;
}

bool remote_fetch(const Launch *launch, const Record *record, GError **error)
{
    g_autoptr(GPtrArray) digests = record_blobs(record->result);
    return download(launch, digests, error);
}

static json_t *describe_unit(const Launch *launch, bool again)
{
    Mode mode = launch->invocation->mode;
    g_autofree char *selector = toolchain_selector(launch->toolchain);
    g_autofree char *whole = toolchain_fingerprint(launch->toolchain);
    const char *fingerprint = mode == MODE_IN_JOB           ? whole
                              : mode == MODE_LOCAL_COMPILER ? json_text(launch->toolchain, "identity")
                                                            : NULL;
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    json_int_t utc_offset = g_date_time_get_utc_offset(now) / G_TIME_SPAN_SECOND;
    return json_pack("{ss ss* sO ss ss sO* sI ss* sb sb}", "toolchain", selector, "fingerprint", fingerprint, "command",
                     launch->command, "lineage", launch->lineage.hex, "place", launch->place.hex, "terminal",
                     launch->invocation->terminal, "utc_offset", utc_offset, "memory",
                     mode == MODE_IN_JOB ? g_getenv("ACCELFARM_MEMORY") : NULL, "no_cache", launch->no_cache, "again",
                     again);
}

static json_t *await_unit(const Launch *launch, const char *id, GError **error)
{
    g_autofree char *target = g_strdup_printf("/v1/units/%s?wait=%d", id, POLL_SECONDS);
    for (;;) {
        json_t *unit = get(launch, target, POLL_SECONDS, error);
        if (!g_strv_contains(WORDS("queued", "running"), json_text_or(unit, "state", "")))
            return unit;
        json_decref(unit);
    }
}

Record *remote_run(const Launch *launch, Inputs *inputs, bool again, GError **error)
{
    g_autoptr(json_t) request = describe_unit(launch, again);
    g_autoptr(json_t) queued =
        inputs_send(inputs, request, error) ? api_json(launch->api, "POST", "/v1/units", request, error) : NULL;
    if (!queued || !text_check_name("a unit's id", json_text(queued, "id"), error))
        return NULL;
    /* Once a unit is under way, even a local compiler is no reason to give up on a farm that restarts. */
    if (launch->config)
        api_set_patience(launch->api, PATIENCE_SECONDS);
    g_autoptr(json_t) unit = await_unit(launch, json_text(queued, "id"), error);
    const json_t *vouched = json_array_get(json_object_get(unit, "records"), 0);
    if (unit && !vouched)
        fail(error,
             g_str_equal(json_text_or(unit, "state", ""), "cancelled") ? FARM_ERROR_CANCELLED : FARM_ERROR_INVALID,
             "the farm could not run it: %s", json_text_or(unit, "message", "no reason was given"));
    return vouched ? remote_record(launch, vouched, error) : NULL;
}
