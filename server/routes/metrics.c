#include "server/routes/routes.h"

#include "server/activity/activity.h"
#include "server/activity/meter.h"
#include "server/routes/status_view.h"

typedef struct {
    const char *name;
    const char *key; /* in status_view() */
    const char *help;
} Gauge;

static const Gauge target_gauges[] = {
    {"accelfarm_queued_actions", "queued", "Jobs and units that wait for a worker."},
    {"accelfarm_running_actions", "running", "Jobs and units that a worker holds."},
    {"accelfarm_workers", "workers", "Connected workers that offer the target."},
    {"accelfarm_slots", "slots", "Slots for jobs on those workers."},
    {"accelfarm_busy_slots", "busy", "Those of them that hold a job, of any target."},
};

static const Gauge store_gauges[] = {
    {"accelfarm_store_bytes", "bytes", "Size of the namespace's blobs."},
    {"accelfarm_store_max_bytes", "max_bytes", "The limit on the blobs of all namespaces."},
    {"accelfarm_store_blobs", "blobs", "Blobs of the namespace."},
    {"accelfarm_store_results", "results", "Kept results of jobs."},
};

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
    g_autoptr(json_t) status = status_view(request->farm, request->namespace, error);
    if (!status)
        return false;
    GString *text = g_string_new(NULL);
    meter_write_head(text, "accelfarm_build_info", "gauge", "The daemon's version.");
    g_string_append(text, "accelfarm_build_info{version=\"" ACCELFARM_VERSION "\"} 1\n");
    for (size_t i = 0; i < G_N_ELEMENTS(target_gauges); i++)
        write_by_target(text, &target_gauges[i], json_object_get(status, "targets"));
    for (size_t i = 0; i < G_N_ELEMENTS(store_gauges); i++) {
        meter_write_head(text, store_gauges[i].name, "gauge", store_gauges[i].help);
        g_string_append_printf(text, "%s %" G_GINT64_FORMAT "\n", store_gauges[i].name,
                               json_int(json_object_get(status, "cache"), store_gauges[i].key));
    }
    activity_write_counters(request->farm, request->namespace, text);
    return reply_text(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", g_string_free(text, false));
}
