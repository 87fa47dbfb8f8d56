#include "client/launcher/remote.h"

#include "client/launcher/agent.h"
#include "client/launcher/job_hit.h"
#include "client/launcher/local_slots.h"
#include "common/base/fs.h"
#include "common/compilers/macros.h"
#include "common/content/batch.h"
#include "common/net/transfer.h"

#include <unistd.h>

/* One that may turn to a local core looks for one this often. */
#define POLL_SECONDS 1
#define LONG_POLL_SECONDS 3
#define PATIENCE_SECONDS 20
#define JOB_PATIENCE_SECONDS 900
#define SLOW_MICROSECONDS (G_USEC_PER_SEC / 2)
#define RETRY_SECONDS 30
#define MAX_SHOWN_MACROS 500

bool remote_connect(Launch *launch, GError **error)
{
    bool in_job = launch->invocation->mode->has_worker;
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

static UnitReply *ask(const Launch *launch, ApiCall call, GError **error)
{
    int64_t started = g_get_monotonic_time();
    g_autoptr(GPtrArray) stored = text_list_new();
    call.impatient = !call.wait_seconds;
    UnitReply *head = reply_receive(launch->api, &call, local_cache_store(launch->cache), stored, error);
    note_outcome(launch, started, *error);
    local_cache_grew(launch->cache, stored);
    return head;
}

UnitReply *remote_lookup(const Launch *launch, GError **error)
{
    g_autoptr(GString) target = g_string_new(NULL);
    g_string_printf(target, "/v1/results/%s?lineage=%s&place=%s", launch->key.hex, launch->lineage.hex,
                    launch->place.hex);
    g_autofree char *plain = job_hit_parameter(launch->invocation);
    if (plain)
        g_string_append_printf(target, "&%s", plain);
    if (launch->kin)
        g_string_append_printf(target, "&kin=%s%s", launch->kin->key.hex, launch->config ? "" : "&macros=");
    /* A job's worker hides those of its kin's macros that this job has not shown. */
    list_each (const char, macro,
               launch->kin && !launch->config && launch->kin->macros->len <= MAX_SHOWN_MACROS ? launch->kin->macros
                                                                                              : NULL) {
        g_autofree char *token = macros_token(macro);
        g_string_append(target, token);
    }
    return ask(launch, (ApiCall){"GET", target->str}, error);
}

static bool download(const Launch *launch, const GPtrArray *digests, GError **error)
{
    Store *store = local_cache_store(launch->cache);
    g_autoptr(GPtrArray) lacking = transfer_lacking(store, digests);
    bool whole = transfer_download(launch->api, store, lacking, error);
    local_cache_grew(launch->cache, lacking);
    return whole;
}

Record *remote_record(const Launch *launch, const Vouched *vouched, GError **error)
{
    Digest digest = vouched->record;
    /* A job has no key to check with. What reaches it comes through its own worker. */
    g_autoptr(GString) text = record_signed_text(digest.hex);
    if (launch->config && !key_verify(&launch->config->farm_key, text, vouched->signature))
        return fail_null(error, FARM_ERROR_FORBIDDEN,
                         "a result does not bear the signature of the farm whose key is in %s", launch->config->origin);
    g_autoptr(GPtrArray) digests = g_ptr_array_new();
    g_ptr_array_add(digests, digest.hex);
    return download(launch, digests, error) ? record_load(local_cache_store(launch->cache), &digest, error) : NULL;
}

bool remote_fetch(const Launch *launch, const Record *record, GError **error)
{
    g_autoptr(GPtrArray) digests = record_blobs(record->result);
    return download(launch, digests, error);
}

static bool may_run_here(const Launch *launch)
{
    return launch->config && invocation_may_fall_back(launch->invocation);
}

static bool take_slot(Launch *launch)
{
    return may_run_here(launch) && (launch->slot = local_slot_take(launch->folder, false)) >= 0;
}

static int poll_seconds(const Launch *launch)
{
    return may_run_here(launch) ? POLL_SECONDS : LONG_POLL_SECONDS;
}

static UnitReply *submit(const Launch *launch, const json_t *request, const GString *enclosed, GError **error)
{
    g_autofree char *target = g_strdup_printf("/v1/units?wait=%d", POLL_SECONDS);
    g_autoptr(GBytes) body = batch_join(request, enclosed);
    return ask(launch, (ApiCall){"POST", target, BATCH_MEDIA_TYPE, body, .wait_seconds = POLL_SECONDS}, error);
}

static UnitReply *ask_again(const Launch *launch, const char *id, GError **error)
{
    /* Once a unit is under way, even a local compiler is no reason to give up on a farm that restarts. */
    if (launch->config)
        api_set_patience(launch->api, PATIENCE_SECONDS);
    g_autofree char *target = g_strdup_printf("/v1/units/%s?wait=%d", id, poll_seconds(launch));
    return text_check_name("a unit's id", id, error)
               ? ask(launch, (ApiCall){"GET", target, .wait_seconds = poll_seconds(launch)}, error)
               : NULL;
}

Record *remote_run(Launch *launch, json_t *request, const GString *enclosed, GError **error)
{
    if (take_slot(launch))
        json_object_set_new(request, "unless_full", json_true());
    /* The core is free for others while this asks, and may be gone by the answer. */
    fd_close(&launch->slot);
    for (UnitReply *next = submit(launch, request, enclosed, error); next;) {
        g_autoptr(UnitReply) unit = next;
        if (unit->records->len > 0)
            return remote_record(launch, unit->records->pdata[0], error);
        bool is_refused = g_strcmp0(unit->state, "full") == 0 && json_object_del(request, "unless_full") == 0;
        if ((is_refused || g_strcmp0(unit->state, "queued") == 0) && take_slot(launch))
            return fail_null(error, FARM_ERROR_CONFLICT, "the farm was full, and a core here was free");
        if (!is_refused && !(unit->state && text_is_among(unit->state, WORDS("queued", "running"))))
            return fail_null(error,
                             g_strcmp0(unit->state, "cancelled") == 0 ? FARM_ERROR_CANCELLED : FARM_ERROR_INVALID,
                             "the farm could not run it: %s", unit->message ? unit->message : "no reason was given");
        next = is_refused ? submit(launch, request, enclosed, error) : ask_again(launch, unit->id, error);
    }
    return NULL;
}
