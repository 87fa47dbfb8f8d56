#include "workers/unit/gateway.h"

#include "common/bounds.h"
#include "common/fs.h"
#include "common/path.h"
#include "common/unit/relay.h"
#include "common/unit/wire.h"

#include <string.h>

#define MAX_MISSES 1000
#define MAX_RECORDS 100000
#define MAX_REPORT_SIZE (8 * KIB)

struct Gateway {
    const Task *task;
    Relay *relay;
    GMutex lock;
    json_int_t compiled;
    json_int_t cached;
    json_t *misses;
    json_t *records; /* all that it used, for a purge */
    int64_t uploaded;
};

static const struct {
    const char *method;
    const char *pattern;
} allowed[] = {
    {"GET", "^/v1/results/[0-9a-f]{64}(\\?[a-z0-9=&]*)?$"},
    {"GET", "^/v1/units/[0-9a-f]+(\\?[a-z0-9=&]*)?$"},
    {"POST", "^/v1/(units|blobs|blobs/missing|blobs/fetch|blobs/[0-9a-f]{64}/check)$"},
    {"PUT", "^/v1/blobs/[0-9a-f]{64}$"},
};

/* A job can only misreport its own numbers. */
static json_t *take_report(Gateway *gateway, GBytes *body)
{
    g_autoptr(json_t) report =
        body && g_bytes_get_size(body) < MAX_REPORT_SIZE ? json_parse_bytes(body, "report", NULL) : NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    if (digest_parse(json_text(report, "record"), &(Digest){0}) && json_array_size(gateway->records) < MAX_RECORDS)
        json_array_append(gateway->records, json_object_get(report, "record"));
    json_object_del(report, "record");
    if (json_flag(report, "cached")) {
        gateway->cached++;
    } else {
        gateway->compiled++;
        if (json_array_size(gateway->misses) < MAX_MISSES && json_is_object(report))
            json_array_append(gateway->misses, report);
    }
    return json_object();
}

static bool count_upload(Gateway *gateway, const ApiCall *call, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    gateway->uploaded += call->body ? (int64_t)g_bytes_get_size(call->body) : call->file_size;
    return gateway->uploaded <= gateway->task->worker->options->max_disk ||
           fail(error, FARM_ERROR_TOO_LARGE, "the job has uploaded more than its disk limit");
}

static bool screen(const ApiCall *call, GString *target, json_t **answer, void *context, GError **error)
{
    Gateway *gateway = context;
    if (g_str_equal(target->str, "/v1/toolchains"))
        *answer = json_pack("{s[o]}", "toolchains", json_deep_copy(gateway->task->toolchain->description));
    else if (g_str_equal(target->str, "/job/report"))
        *answer = take_report(gateway, call->body);
    if (*answer)
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(allowed); i++) {
        if (g_str_equal(call->method, allowed[i].method) &&
            g_regex_match_simple(allowed[i].pattern, target->str, 0, 0) && !strstr(target->str, "lease")) {
            g_string_append_printf(target, "%clease=%s", strchr(target->str, '?') ? '&' : '?',
                                   json_text(gateway->task->lease->grant, "lease"));
            return count_upload(gateway, call, error);
        }
    }
    return fail(error, FARM_ERROR_FORBIDDEN, "a job may only run units");
}

Gateway *gateway_open(const Task *task, int plan, GError **error)
{
    auto_fd int socket = wire_listen(plan, path_name(WIRE_JOB_SOCKET));
    if (socket < 0 ? !fail_errno(error, "cannot make the job's socket")
                   : !sandbox_give(plan, path_name(WIRE_JOB_SOCKET), error))
        return NULL;
    Gateway *gateway = g_new(Gateway, 1);
    *gateway = (Gateway){task, .misses = json_array(), .records = json_array()};
    g_mutex_init(&gateway->lock);
    gateway->relay = relay_start(g_steal_fd(&socket), task->worker->config, screen, gateway);
    return gateway;
}

void gateway_report(Gateway *gateway, json_t *result)
{
    g_clear_pointer(&gateway->relay, relay_stop);
    json_object_set_new(result, "units",
                        json_pack("{sI sI}", "compiled", gateway->compiled, "cached", gateway->cached));
    json_object_set(result, "misses", gateway->misses);
    json_object_set(result, "records", gateway->records);
}

void gateway_close(Gateway *gateway)
{
    g_clear_pointer(&gateway->relay, relay_stop);
    json_decref(gateway->misses);
    json_decref(gateway->records);
    g_mutex_clear(&gateway->lock);
    g_free(gateway);
}
