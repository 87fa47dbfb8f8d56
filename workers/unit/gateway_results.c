/* The records that a job gets. One from another job names that job's flags and files, so it stays with the worker
 * unless this job has all that its run read. */
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/content/batch.h"
#include "common/net/reply.h"
#include "common/observe/explain.h"
#include "workers/unit/gateway_state.h"

#include <string.h>
#include <unistd.h>

#define MAX_MISSES 1000
#define MAX_RECORDS 100000
#define MAX_REPORT_SIZE (8 * KIB)
#define PIECE (256 * KIB)

static json_t *ask_farm(const Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    const Worker *worker = gateway->task->worker;
    g_autoptr(GPtrArray) stored = text_list_new();
    json_t *head = reply_receive(api, call, worker->store, stored, error);
    blob_cache_count(worker->blobs, stored);
    return head;
}

static Record *load(const Gateway *gateway, Api *api, const char *hex, GError **error)
{
    const Worker *worker = gateway->task->worker;
    g_autoptr(BlobHold) hold = blob_cache_hold(worker->blobs);
    g_autoptr(GPtrArray) digests = g_ptr_array_new();
    Digest digest;
    if (!digest_parse(hex, &digest)) {
        fail(error, FARM_ERROR_CORRUPT, "the farm named a record by something that is no digest");
        return NULL;
    }
    g_ptr_array_add(digests, digest.hex);
    return blob_cache_fetch(worker->blobs, api, digests, error) ? record_load(worker->store, &digest, error) : NULL;
}

static void give(Gateway *gateway, const Record *record)
{
    g_autoptr(GPtrArray) blobs = record_blobs(record->result);
    job_blobs_add(gateway->blobs, record->digest.hex);
    strv_each (digest, blobs->pdata)
        job_blobs_add(gateway->blobs, digest);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    if (json_object_size(gateway->records) < MAX_RECORDS)
        json_object_set_new(gateway->records, record->digest.hex, json_true());
}

/* The launcher asks for one that the worker does not have. */
static bool send_blob(const Gateway *gateway, const ApiCall *call, const char *hex, GError **error)
{
    const Worker *worker = gateway->task->worker;
    Digest digest;
    struct stat status;
    auto_fd int fd = digest_parse(hex, &digest) ? store_open_blob(worker->store, &digest, NULL) : -1;
    if (fd < 0 || fstat(fd, &status) < 0)
        return true;
    g_autoptr(GString) piece = g_string_new(NULL);
    batch_append_header(piece, &digest, status.st_size);
    for (ssize_t got = (ssize_t)piece->len; got > 0; got = read(fd, piece->str, PIECE)) {
        if (!call->sink(piece->str, (size_t)got, call->context, error))
            return false;
        g_string_set_size(piece, PIECE);
    }
    return true;
}

static bool answer(const Gateway *gateway, const ApiCall *call, json_t *head, const Record *first, GError **error)
{
    g_autoptr(GPtrArray) blobs = first ? record_blobs(first->result) : NULL;
    if (!gateway_answer(call, head, error) || (first && !send_blob(gateway, call, first->digest.hex, error)))
        return false;
    strv_each (digest, blobs ? blobs->pdata : NULL)
        if (!send_blob(gateway, call, digest, error))
            return false;
    return true;
}

static void note_lookup(Gateway *gateway, const ApiCall *call, const json_t *found, const Record *nearest)
{
    g_autofree char *key = g_strndup(call->target + strlen("/v1/results/"), DIGEST_LENGTH);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    gateway->fresh |= json_flag(found, "fresh");
    if (nearest && json_object_size(gateway->nearest) < MAX_RECORDS)
        json_object_set_new(gateway->nearest, key, json_string(nearest->digest.hex));
}

bool gateway_look_up(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(json_t) found = ask_farm(gateway, api, call, error);
    if (!found)
        return false;
    json_t *records = json_array();
    g_autoptr(GPtrArray) given = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    g_autoptr(Record) withheld = NULL;
    json_each (vouched, json_object_get(found, "records")) {
        g_autoptr(Record) record = load(gateway, api, json_text(vouched, "record"), NULL);
        if (record && job_blobs_cover(gateway->blobs, record)) {
            give(gateway, record);
            json_array_append(records, vouched);
            g_ptr_array_add(given, g_steal_pointer(&record));
        } else if (!withheld) {
            withheld = g_steal_pointer(&record);
        }
    }
    const Record *first = given->len > 0 ? given->pdata[0] : NULL;
    if (!first && !withheld && json_object_get(found, "earlier"))
        withheld = load(gateway, api, json_text(json_object_get(found, "earlier"), "record"), NULL);
    note_lookup(gateway, call, found, first ? first : withheld);
    json_t *head = json_pack("{so sb so*}", "records", records, "fresh", json_flag(found, "fresh"), "hints",
                             !first && withheld ? job_blobs_paths_in(gateway->blobs, withheld) : NULL);
    return answer(gateway, call, head, first, error);
}

bool gateway_await_unit(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    const char *rest = call->target + strlen("/v1/units/");
    g_autofree char *id = g_strndup(rest, strcspn(rest, "?"));
    g_mutex_lock(&gateway->lock);
    bool is_own = json_flag(gateway->units, id);
    g_mutex_unlock(&gateway->lock);
    if (!is_own)
        return fail(error, FARM_ERROR_FORBIDDEN, "a job may only ask about its own units");
    g_autoptr(json_t) head = ask_farm(gateway, api, call, error);
    const char *digest = json_text(json_array_get(json_object_get(head, "records"), 0), "record");
    g_autoptr(Record) record = digest ? load(gateway, api, digest, error) : NULL;
    if (!head || (digest && !record))
        return false;
    if (record)
        give(gateway, record);
    return answer(gateway, call, g_steal_pointer(&head), record, error);
}

static json_t *explain(Gateway *gateway, Api *api, const char *digest)
{
    g_autoptr(Record) now = job_blobs_has(gateway->blobs, digest) ? load(gateway, api, digest, NULL) : NULL;
    if (!now)
        return NULL;
    Digest key = digest_of(now->command, now->command_length);
    g_mutex_lock(&gateway->lock);
    g_autofree char *nearest = g_strdup(json_text(gateway->nearest, key.hex));
    bool fresh = gateway->fresh;
    g_mutex_unlock(&gateway->lock);
    g_autoptr(Record) earlier = nearest ? load(gateway, api, nearest, NULL) : NULL;
    return explain_miss(&(Miss){earlier, now, .no_cache = fresh});
}

/* A job can only misreport its own numbers. It never sees the reasons that are added here. */
bool gateway_take_report(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    GBytes *body = call->body;
    g_autoptr(json_t) report =
        body && g_bytes_get_size(body) < MAX_REPORT_SIZE ? json_parse_bytes(body, "report", NULL) : NULL;
    if (json_text(report, "record"))
        json_object_set_new(report, "reasons", explain(gateway, api, json_text(report, "record")));
    json_object_del(report, "record");
    g_mutex_lock(&gateway->lock);
    bool cached = json_flag(report, "cached");
    gateway->cached += cached;
    gateway->compiled += !cached;
    if (!cached && json_array_size(gateway->misses) < MAX_MISSES && json_is_object(report))
        json_array_append_new(gateway->misses, g_steal_pointer(&report));
    g_mutex_unlock(&gateway->lock);
    return gateway_answer(call, json_object(), error);
}
