#include "client/launcher/remote.h"

#include "common/batch.h"
#include "common/bounds.h"
#include "common/fs.h"
#include "common/path.h"
#include "common/toolchain.h"
#include "common/transfer.h"

#include <string.h>
#include <unistd.h>

#define POLL_SECONDS 2
/* Once a unit is under way, it is worth waiting for a farm that restarts. */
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

char *remote_file(const Launch *launch, const char *name)
{
    return g_strdup_printf("%s/%.16s.%s", launch->folder, config_digest(launch->config).hex, name);
}

bool remote_is_slow_to_fail(const Launch *launch)
{
    g_autofree char *path = launch->config ? remote_file(launch, "silent") : NULL;
    struct stat status;
    if (!path || stat(path, &status) < 0)
        return false;
    return ABS(g_get_real_time() / G_USEC_PER_SEC - status.st_mtime) < RETRY_SECONDS ||
           utimensat(AT_FDCWD, path, NULL, 0) < 0;
}

GBytes *remote_call(const Launch *launch, const ApiCall *call, GError **error)
{
    int64_t started = g_get_monotonic_time();
    g_autoptr(GError) cause = NULL;
    GBytes *reply = api_call(launch->api, call, &cause);
    g_autofree char *path = launch->config ? remote_file(launch, "silent") : NULL;
    if (path && error_is(cause, FARM_ERROR_UNREACHABLE) && g_get_monotonic_time() - started > SLOW_MICROSECONDS)
        g_file_set_contents_full(path, "", 0, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
    else if (path)
        unlink(path);
    if (!reply)
        fail_with(error, &cause);
    return reply;
}

/* A reply that is a line of JSON, and then a batch. */
typedef struct {
    GString *head;
    bool has_head;
    BatchReader *blobs;
} Arrival;

static bool receive(const void *data, size_t size, void *context, GError **error)
{
    Arrival *arrival = context;
    const char *end = arrival->has_head ? NULL : memchr(data, '\n', size);
    size_t head = arrival->has_head ? 0 : end ? (size_t)(end + 1 - (const char *)data) : size;
    g_string_append_len(arrival->head, data, (gssize)head);
    arrival->has_head |= end != NULL;
    if (arrival->head->len > MIB)
        return fail(error, FARM_ERROR_CORRUPT, "the farm's reply is not one to a launcher");
    return batch_reader_feed(arrival->blobs, (const char *)data + head, size - head, error);
}

static json_t *get(const Launch *launch, const char *target, int wait_seconds, GError **error)
{
    g_autoptr(GString) head = g_string_new(NULL);
    g_autoptr(BatchReader) blobs = batch_reader_new(local_cache_store(launch->cache));
    Arrival arrival = {head, false, blobs};
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) reply = remote_call(launch,
                                          &(ApiCall){"GET", target, .sink = receive, .context = &arrival,
                                                     .wait_seconds = wait_seconds, .impatient = !wait_seconds},
                                          &cause);
    local_cache_grew(launch->cache, batch_reader_stored(blobs));
    /* Blobs that did not arrive whole are asked for again when they are needed. */
    if (reply || arrival.has_head)
        return json_parse(head->str, head->len, "the farm's reply", error);
    fail_with(error, &cause);
    return NULL;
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

static json_t *local_zone(void)
{
    g_autofree char *target = fs_read_link(AT_FDCWD, "/etc/localtime", NULL);
    const char *name = target ? strstr(target, "zoneinfo/") : NULL;
    return name ? json_from_bytes(name + strlen("zoneinfo/")) : NULL;
}

static json_t *describe_unit(const Launch *launch, bool again)
{
    Mode mode = launch->invocation->mode;
    g_autofree char *selector = toolchain_selector(launch->toolchain);
    g_autofree char *whole = toolchain_fingerprint(launch->toolchain);
    const char *fingerprint = mode == MODE_IN_JOB           ? whole
                              : mode == MODE_LOCAL_COMPILER ? json_text(launch->toolchain, "identity")
                                                            : NULL;
    return json_pack("{ss ss* sO ss ss sO* so* ss* sb sb}", "toolchain", selector, "fingerprint", fingerprint,
                     "command", launch->command, "lineage", launch->lineage.hex, "place", launch->place.hex, "terminal",
                     launch->invocation->terminal, "zone", local_zone(), "memory",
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
    if (launch->invocation->mode != MODE_IN_JOB)
        api_set_patience(launch->api, PATIENCE_SECONDS);
    g_autoptr(json_t) unit = await_unit(launch, json_text(queued, "id"), error);
    const json_t *vouched = json_array_get(json_object_get(unit, "records"), 0);
    if (unit && !vouched)
        fail(error,
             g_str_equal(json_text_or(unit, "state", ""), "cancelled") ? FARM_ERROR_CANCELLED : FARM_ERROR_SYSTEM,
             "the farm could not run it: %s", json_text_or(unit, "message", "no reason was given"));
    return vouched ? remote_record(launch, vouched, error) : NULL;
}
