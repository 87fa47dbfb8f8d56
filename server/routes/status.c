/* How the farm is doing: for probes, for pages and for Prometheus. */
#include "server/routes/routes.h"

#include "server/activity/charts.h"
#include "server/activity/meter.h"
#include "server/routes/status_view.h"

/* Anyone may ask, so the cause goes only to the log. */
bool handle_health(Request *request, GError **error G_GNUC_UNUSED)
{
    bool good = janitor_is_healthy(request->services->janitor);
    return reply_text(request, good ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, "text/plain",
                      g_strdup(good ? "ok\n" : "failing; see the daemon's log\n"));
}

bool handle_status(Request *request, GError **error)
{
    g_autoptr(json_t) status = status_view(request->services, request->namespace, error);
    json_t *day = status ? charts_sum_day(request->db, request->namespace, g_get_real_time(), error) : NULL;
    json_object_set_new(status, "last_day", day);
    return day && reply_json(request, MHD_HTTP_OK, g_steal_pointer(&status));
}

/* As `accelfarm stats` names them. */
typedef struct {
    int64_t farm_hits, farm_runs, local_runs, microseconds_saved, pass_hits, pass_runs;
} Counts;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counts, shape_unref)

/* clang-format off */
static const Shape counts_shape = SHAPE(Counts, "the counts",
    MEMBERS(Counts, AS_NUMBER, farm_hits, farm_runs, local_runs, microseconds_saved, pass_hits, pass_runs));
/* clang-format on */

bool handle_counts(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(Counts) counts = shape_decode(&counts_shape, body, error);
    if (!counts)
        return false;
    for (const Member *member = counts_shape.members; member->key; member++)
        if (json_int(body, member->key) < 0 || json_int(body, member->key) > INT64_MAX / 2)
            return fail(error, FARM_ERROR_INVALID, "'%s' must be a count, from 0 up to 2^62", member->key);
    activity_note_compiles(request->services->activity, request->namespace,
                           &(Compiles){counts->farm_hits, counts->farm_runs + counts->local_runs,
                                       counts->microseconds_saved, counts->pass_hits, counts->pass_runs});
    return reply_json(request, MHD_HTTP_OK, json_object());
}

bool handle_history(Request *request, GError **error)
{
    const char *range = request_parameter(request, "range");
    return reply_json(
        request, MHD_HTTP_OK,
        charts_describe(request->db, request->namespace, range ? range : "day", g_get_real_time(), error));
}

typedef struct {
    const char *name;
    const char *key; /* in status_view() */
    const char *help;
} Gauge;

static const Gauge target_gauges[] = {
    {"accelfarm_queued_actions", "queued", "Jobs and units that wait for a worker."},
    {"accelfarm_running_actions", "running", "Jobs and units that a worker holds."},
    {"accelfarm_workers", "workers", "Connected workers that offer the target."},
    {"accelfarm_slots", "slots", "Slots on those workers."},
    {"accelfarm_busy_slots", "busy", "Those of them that hold a job or a unit, of any target."},
    {"accelfarm_blocked_actions", "blocked", "Queued jobs and units that no connected worker can run."},
};

static const Gauge store_gauges[] = {
    {"accelfarm_store_bytes", "bytes", "Size of the namespace's blobs."},
    {"accelfarm_store_max_bytes", "max_bytes", "The limit on the blobs of all namespaces."},
    {"accelfarm_store_blobs", "blobs", "Blobs of the namespace."},
    {"accelfarm_store_results", "results", "Kept results of jobs."},
};

static const Gauge worker_gauges[] = {
    {"accelfarm_worker_memory_bytes", "memory", "Memory of the connected workers."},
    {"accelfarm_worker_memory_in_use_bytes", "memory_in_use", "What their running work is expected to take."},
    {"accelfarm_running_passes", "passes", "Running units that are passes of a compiler."},
};

static void write_gauge(GString *text, const Gauge *gauge, int64_t value)
{
    meter_write_head(text, gauge->name, "gauge", gauge->help);
    g_string_append_printf(text, "%s %" G_GINT64_FORMAT "\n", gauge->name, value);
}

static void write_workers(GString *text, const json_t *status)
{
    for (size_t i = 0; i < G_N_ELEMENTS(worker_gauges); i++) {
        int64_t sum = 0;
        json_each (worker, json_object_get(status, "workers"))
            sum += json_int(worker, worker_gauges[i].key);
        write_gauge(text, &worker_gauges[i], sum);
    }
    const Gauge lost = {"accelfarm_lost_workers", "lost_workers", "Workers that fell silent in the last hour."};
    write_gauge(text, &lost, (int64_t)json_array_size(json_object_get(status, lost.key)));
}

static void write_by_target(GString *text, const Gauge *gauge, const json_t *targets)
{
    meter_write_head(text, gauge->name, "gauge", gauge->help);
    json_each (target, targets) {
        const json_t *value = json_object_get(target, gauge->key);
        if (json_is_integer(value))
            g_string_append_printf(text, "%s{target=\"%s\"} %" G_GINT64_FORMAT "\n", gauge->name,
                                   json_text(target, "target"), json_int(target, gauge->key));
        json_each_member (kind, value)
            g_string_append_printf(text, "%s{target=\"%s\",kind=\"%s\"} %" G_GINT64_FORMAT "\n", gauge->name,
                                   json_text(target, "target"), kind, json_int(value, kind));
    }
}

bool handle_metrics(Request *request, GError **error)
{
    g_autoptr(json_t) status = status_view(request->services, request->namespace, error);
    if (!status)
        return false;
    GString *text = g_string_new(NULL);
    meter_write_head(text, "accelfarm_build_info", "gauge", "The daemon's version.");
    g_string_append(text, "accelfarm_build_info{version=\"" ACCELFARM_VERSION "\"} 1\n");
    for (size_t i = 0; i < G_N_ELEMENTS(target_gauges); i++)
        write_by_target(text, &target_gauges[i], json_object_get(status, "targets"));
    write_workers(text, status);
    for (size_t i = 0; i < G_N_ELEMENTS(store_gauges); i++)
        write_gauge(text, &store_gauges[i], json_int(json_object_get(status, "cache"), store_gauges[i].key));
    /* On a full disk this fails, and the rest is needed all the more. */
    activity_count_jobs(request->services->activity, NULL);
    activity_write_counters(request->services->activity, request->namespace, text);
    return reply_text(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", g_string_free(text, false));
}
