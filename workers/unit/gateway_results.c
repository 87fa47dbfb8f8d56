/* The records that a job gets. One from another job names that job's flags and files, so it stays with the worker
 * unless this job has all that its run read. */
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/content/batch.h"
#include "common/net/reply.h"
#include "common/observe/nearest.h"
#include "workers/unit/gateway_state.h"

#include <string.h>
#include <unistd.h>

#define MAX_MISSES 1000
#define MAX_RECORDS 100000
#define MAX_REPORT_SIZE (8 * KIB)
#define PIECE (256 * KIB)

static UnitReply *ask_farm(const Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(json_t) line = blob_cache_receive(gateway->task->worker->blobs, api, call, error);
    return shape_decode(&unit_reply_shape, line, error);
}

static Record *load(const Gateway *gateway, Api *api, Digest digest, GError **error)
{
    const Worker *worker = gateway->task->worker;
    g_autoptr(BlobHold) hold = blob_cache_hold(worker->blobs);
    g_autoptr(GPtrArray) digests = g_ptr_array_new();
    g_ptr_array_add(digests, digest.hex);
    return blob_cache_fetch(worker->blobs, api, digests, error) ? record_load(worker->store, &digest, error) : NULL;
}

void gateway_give(Gateway *gateway, const Record *record, const Record *shown)
{
    g_autoptr(GPtrArray) blobs = record_blobs(record->result);
    job_blobs_add(gateway->blobs, shown->digest.hex);
    strv_each (digest, blobs->pdata)
        job_blobs_add(gateway->blobs, digest);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    if (g_hash_table_size(gateway->records) >= MAX_RECORDS)
        return;
    g_hash_table_insert(gateway->records, g_strdup(record->digest.hex), NULL);
    strv_each (pass, record->result->passes)
        g_hash_table_insert(gateway->records, g_strdup(pass), NULL);
}

static void remember(const Gateway *gateway, const Record *record)
{
    g_autoptr(json_t) command = json_parse(record->command, record->command_length, "a unit's command", NULL);
    Digest key = gateway_memo_key(gateway, command);
    if (!record->result->uncached)
        blob_memo_put(gateway->task->worker->blob_memo, &key, &record->digest);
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

static bool answer(const Gateway *gateway, const ApiCall *call, const UnitReply *head, const Record *first,
                   GError **error)
{
    g_autoptr(GPtrArray) blobs = first ? record_blobs(first->result) : NULL;
    if (!gateway_answer(call, shape_encode(&unit_reply_shape, head), error) ||
        (first && !send_blob(gateway, call, first->digest.hex, error)))
        return false;
    strv_each (digest, blobs ? blobs->pdata : NULL)
        if (!send_blob(gateway, call, digest, error))
            return false;
    return true;
}

static void note_lookup(Gateway *gateway, const ApiCall *call, const UnitReply *found)
{
    g_autoptr(GString) digests =
        g_string_new(found->records->len == 0 && found->earlier ? found->earlier->record.hex : "");
    list_each (const Vouched, vouched, found->records)
        g_string_append_printf(digests, " %s", vouched->record.hex);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    if (digests->len > 0 && g_hash_table_size(gateway->nearest) < MAX_RECORDS)
        g_hash_table_insert(gateway->nearest, g_strndup(call->target + strlen("/v1/results/"), DIGEST_LENGTH),
                            g_strdup(digests->str));
}

/* What the job may have of the first of those records that could serve it, or NULL. */
static Record *choose_kin(Gateway *gateway, Api *api, const ApiCall *call, const GPtrArray *kin)
{
    const char *own = strstr(call->target, "&macros=");
    list_each (const Vouched, vouched, own ? kin : NULL) {
        g_autoptr(Record) record = load(gateway, api, vouched->record, NULL);
        Record *shown = record ? gateway_disguise(gateway, api, record, own + strlen("&macros=")) : NULL;
        if (shown && job_watch_admits(gateway->watch, record)) {
            gateway_give(gateway, record, shown);
            return shown;
        }
        g_clear_pointer(&shown, record_free);
    }
    return NULL;
}

bool gateway_look_up(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(UnitReply) found = ask_farm(gateway, api, call, error);
    if (!found)
        return false;
    g_autoptr(GPtrArray) given = g_ptr_array_new();
    g_autoptr(Record) first = NULL, withheld = NULL;
    list_each (Vouched, vouched, found->records) {
        g_autoptr(Record) record = load(gateway, api, vouched->record, NULL);
        bool covered = record && job_blobs_cover(gateway->blobs, record) && job_watch_admits(gateway->watch, record);
        if (covered) {
            gateway_give(gateway, record, record);
            g_ptr_array_add(given, vouched);
        }
        g_autoptr(UnitReply) delivered =
            covered && gateway_is_called_plainly(gateway, call) ? gateway_deliver(gateway, record) : NULL;
        if (delivered) {
            remember(gateway, record);
            return gateway_answer(call, shape_encode(&unit_reply_shape, delivered), error);
        }
        Record **kept = covered ? &first : &withheld;
        *kept = *kept ? *kept : g_steal_pointer(&record);
    }
    if (!first && !withheld && found->earlier)
        withheld = load(gateway, api, found->earlier->record, NULL);
    note_lookup(gateway, call, found);
    g_auto(GStrv) hints = !first && withheld ? job_blobs_paths_in(gateway->blobs, withheld) : NULL;
    g_autoptr(Record) relative = first ? NULL : choose_kin(gateway, api, call, found->records);
    relative = first || relative ? relative : choose_kin(gateway, api, call, found->kin);
    g_autoptr(GPtrArray) kin = g_ptr_array_new();
    Vouched offered = {relative ? relative->digest : (Digest){{0}}};
    if (relative)
        g_ptr_array_add(kin, &offered);
    return answer(gateway, call, &(UnitReply){.records = given, kin, .hints = hints, .no_cache = found->no_cache},
                  first ? first : relative, error);
}

bool gateway_await_unit(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    const char *rest = call->target + strlen("/v1/units/");
    g_autofree char *id = g_strndup(rest, strcspn(rest, "?"));
    g_mutex_lock(&gateway->lock);
    bool is_own = g_hash_table_contains(gateway->units, id);
    g_mutex_unlock(&gateway->lock);
    if (!is_own)
        return fail(error, FARM_ERROR_FORBIDDEN, "a job may only ask about its own units");
    return gateway_pass_unit(gateway, api, call, error);
}

static void note_unit(Gateway *gateway, const UnitReply *head, const Record *record)
{
    gateway->job->hear_slots(head->slots, gateway->job->context);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    if (head->id)
        g_hash_table_insert(gateway->units, g_strdup(head->id), NULL);
    if (record && record->result->passes) {
        gateway->pass_runs += record->result->pass_runs;
        gateway->pass_hits += g_strv_length(record->result->passes) - record->result->pass_runs;
    }
}

bool gateway_pass_unit(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(UnitReply) head = ask_farm(gateway, api, call, error);
    const Vouched *vouched = head && head->records->len > 0 ? head->records->pdata[0] : NULL;
    g_autoptr(Record) record = vouched ? load(gateway, api, vouched->record, error) : NULL;
    if (record && !job_watch_admits(gateway->watch, record)) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
        gateway->needs_twin = true;
        return fail(error, FARM_ERROR_INCOMPLETE, "the compile ran on a worker whose system differs from this one's");
    }
    if (head)
        note_unit(gateway, head, record);
    if (record) {
        gateway_give(gateway, record, record);
        remember(gateway, record);
    }
    return head && (record || !vouched) && answer(gateway, call, head, record, error);
}

static json_t *explain(Gateway *gateway, Api *api, const char *hex, json_t *report)
{
    Digest digest;
    g_autoptr(Record) now =
        job_blobs_has(gateway->blobs, hex) && digest_parse(hex, &digest) ? load(gateway, api, digest, NULL) : NULL;
    if (!now)
        return NULL;
    g_mutex_lock(&gateway->lock);
    const char *known = g_hash_table_lookup(gateway->nearest, digest_of(now->command, now->command_length).hex);
    g_auto(GStrv) digests = g_strsplit(known ? known : "", " ", -1);
    g_mutex_unlock(&gateway->lock);
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    strv_each (other, digests) {
        Record *record = digest_parse(other, &digest) ? load(gateway, api, digest, NULL) : NULL;
        if (record)
            g_ptr_array_add(records, record);
    }
    return explain_miss(
        &(Miss){nearest_choose(records, now, report), now, .no_cache = gateway->task->lease->grant->no_cache});
}

/* A job can only misreport its own numbers. It never sees the reasons that are added here. */
bool gateway_take_report(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    GBytes *body = call->body;
    g_autoptr(json_t) report =
        body && g_bytes_get_size(body) < MAX_REPORT_SIZE ? json_parse_bytes(body, "report", NULL) : NULL;
    if (json_text(report, "record"))
        json_object_set_new(report, "reasons", explain(gateway, api, json_text(report, "record"), report));
    json_object_del(report, "record");
    g_mutex_lock(&gateway->lock);
    bool cached = json_flag(report, "cached");
    gateway->cached += cached;
    gateway->compiled += !cached;
    gateway->microseconds_saved += CLAMP(json_int(report, "microseconds_saved"), 0, G_TIME_SPAN_DAY);
    if (!cached && json_array_size(gateway->misses) < MAX_MISSES && json_is_object(report))
        json_array_append_new(gateway->misses, g_steal_pointer(&report));
    g_mutex_unlock(&gateway->lock);
    return gateway_answer(call, json_object(), error);
}
