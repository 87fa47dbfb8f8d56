/* How the farm is doing: for probes, for pages and for Prometheus. */
#include "server/routes/routes.h"

#include "common/project/environment.h"
#include "common/project/target.h"
#include "common/project/toolchain.h"
#include "server/activity/charts.h"
#include "server/activity/meter.h"
#include "server/db/blobs.h"
#include "server/db/pools.h"
#include "server/routes/views.h"

#include <string.h>

static json_t *describe_workers(Db *db, const char *namespace, GError **error)
{
    g_autoptr(json_t) workers = workers_list(db, namespace, error);
    g_autoptr(json_t) offers = workers ? workers_offers(db, namespace, error) : NULL;
    g_autoptr(json_t) by_id = json_object();
    json_each (worker, workers) {
        json_object_update_new(worker,
                               json_pack("{s[] so}", "toolchains", "seen", view_time(json_int(worker, "seen_at"))));
        json_object_del(worker, "seen_at");
        json_object_set(by_id, json_text(worker, "id"), worker);
    }
    json_each (offer, offers) {
        json_t *worker = json_object_get(by_id, json_text(offer, "worker_id")),
               *toolchain = json_object_get(offer, "toolchain");
        if (g_strcmp0(json_text(toolchain, "target"), ENVIRONMENT_OFFER_TARGET) == 0)
            json_object_set(worker, "machine", json_object_get(toolchain, "version"));
        else
            json_array_append(json_object_get(worker, "toolchains"), toolchain);
    }
    return offers ? g_steal_pointer(&workers) : NULL;
}

static void add_to(json_t *object, const char *key, int64_t amount)
{
    json_object_set_new(object, key, json_integer(json_int(object, key) + amount));
}

/* Work in environments counts for its target, as the toolchain "environment". */
static json_t *describe_queue(Db *db, const char *namespace, GError **error)
{
    g_autoptr(json_t) lanes = actions_count_open(db, namespace, error), rows = json_object();
    g_autoptr(json_t) queue = json_pack("{si si s[]}", "queued", 0, "running", 0, "by_toolchain");
    json_each (lane, lanes) {
        const char *target = json_text(json_object_get(lane, "need"), "built_for"), *state = json_text(lane, "state");
        if (target)
            json_object_set_new(lane, "selector",
                                json_sprintf("%s%s", target, strchr(json_text(lane, "selector"), '/')));
        json_object_del(lane, "need");
        add_to(queue, state, json_int(lane, "count"));
        g_autofree char *key = g_strjoin(" ", json_text(lane, "kind"), json_text(lane, "selector"), state, NULL);
        if (json_object_get(rows, key))
            add_to(json_object_get(rows, key), "count", json_int(lane, "count"));
        else if (json_object_set(rows, key, lane) == 0)
            json_array_append(json_object_get(queue, "by_toolchain"), lane);
    }
    return lanes ? g_steal_pointer(&queue) : NULL;
}

/* A worker's slots serve all of its targets, so they count for each. */
static json_t *describe_target(const char *name, const json_t *workers, const json_t *queue)
{
    json_t *target = json_pack("{ss si si si s[] s{si si} s{si si}}", "target", name, "workers", 0, "slots", 0, "busy",
                               0, "toolchains", "queued", "job", 0, "unit", 0, "running", "job", 0, "unit", 0);
    json_t *names = json_object_get(target, "toolchains");
    g_autofree char *prefix = g_strconcat(name, "/", NULL);
    json_each (worker, workers) {
        bool serves = false;
        json_each (toolchain, json_object_get(worker, "toolchains")) {
            g_autofree char *selector = toolchain_selector(toolchain);
            if (!g_str_has_prefix(selector, prefix))
                continue;
            serves = true;
            if (!json_has_word(names, selector + strlen(prefix)))
                json_array_append_new(names, json_string(selector + strlen(prefix)));
        }
        add_to(target, "workers", serves);
        add_to(target, "slots", serves ? json_int(worker, "slots") : 0);
        add_to(target, "busy", serves ? json_int(worker, "busy") : 0);
    }
    json_each (row, json_object_get(queue, "by_toolchain"))
        if (g_str_has_prefix(json_text(row, "selector"), prefix))
            add_to(json_object_get(target, json_text(row, "state")), json_text(row, "kind"), json_int(row, "count"));
    return target;
}

static json_t *describe_store(const Services *services, const char *namespace, GError **error)
{
    g_autoptr(json_t) store = blobs_totals(services->db, namespace, error);
    if (!store ||
        json_object_update_new(store, activity_sum(services->activity, results_count, "results", namespace, error)) < 0)
        return NULL;
    json_object_set_new(store, "max_bytes", json_integer(evictor_max_size(services->storage->evictor)));
    return g_steal_pointer(&store);
}

static json_t *describe_pools(Db *db, const char *namespace, GError **error)
{
    g_autoptr(GPtrArray) pools = pools_list(db, namespace, error);
    g_autoptr(json_t) list = json_array();
    list_each (Pool, pool, pools) {
        g_autoptr(GPtrArray) launches = launches_list(db, pool->id, error);
        if (!launches)
            return NULL;
        int running = 0;
        list_each (Launch, launch, launches)
            running += launch->connected_at > 0;
        json_array_append_new(list, json_pack("{ss ss si si si si so? so}", "target", pool->target, "partition",
                                              pool->partition, "limit", (int)pool->limit, "running", running, "pending",
                                              (int)launches->len - running, "failures", (int)pool->failures, "error",
                                              pool->message ? json_from_bytes(pool->message) : NULL, "retry",
                                              view_time(pool->retry_at)));
    }
    return pools ? g_steal_pointer(&list) : NULL;
}

static json_t *status_view(const Services *services, const char *namespace, GError **error)
{
    g_autoptr(json_t) workers = describe_workers(services->db, namespace, error);
    g_autoptr(json_t) queue = workers ? describe_queue(services->db, namespace, error) : NULL;
    g_autoptr(json_t) store = queue ? describe_store(services, namespace, error) : NULL;
    g_autoptr(json_t) slurm = store ? describe_pools(services->db, namespace, error) : NULL;
    if (!slurm)
        return NULL;
    g_autoptr(GPtrArray) names = target_names();
    json_t *targets = json_array();
    strv_each (name, names->pdata)
        json_array_append_new(targets, describe_target(name, workers, queue));
    return json_pack("{ss ss so sO sO sO sO}", "version", ACCELFARM_VERSION, "namespace", namespace, "targets", targets,
                     "workers", workers, "queue", queue, "cache", store, "slurm", slurm);
}

/* Anyone may ask, so the cause goes only to the log. */
bool handle_health(Request *request, GError **error G_GNUC_UNUSED)
{
    bool good = janitor_is_healthy(request->services->janitor);
    return reply_text(request, good ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, "text/plain",
                      g_strdup(good ? "ok\n" : "failing; see the daemon's log\n"));
}

bool handle_status(Request *request, GError **error)
{
    return reply_json(request, MHD_HTTP_OK, status_view(request->services, request->namespace, error));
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
    g_autoptr(json_t) status = status_view(request->services, request->namespace, error);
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
    activity_write_counters(request->services->activity, request->namespace, text);
    return reply_text(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", g_string_free(text, false));
}
