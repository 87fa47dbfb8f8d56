#include "server/routes/status_view.h"

#include "common/project/target.h"
#include "common/project/toolchain.h"
#include "server/activity/activity.h"
#include "server/db/actions.h"
#include "server/db/blobs.h"
#include "server/db/spans.h"
#include "server/db/workers.h"
#include "server/routes/views.h"
#include "server/slurm/slurm.h"
#include "server/store/evictor.h"

static json_t *describe_workers(Db *db, const char *namespace, GError **error)
{
    g_autoptr(json_t) workers = workers_list(db, namespace, error);
    g_autoptr(json_t) offers = workers ? workers_offers(db, namespace, error) : NULL;
    g_autoptr(json_t) loads = offers ? spans_running_by_worker(db, namespace, error) : NULL;
    g_autoptr(json_t) by_id = json_object();
    json_each (worker, workers) {
        json_object_update_new(
            worker, json_pack("{s[] si so}", "toolchains", "units", 0, "seen", view_time(worker, "seen_at")));
        json_object_del(worker, "seen_at");
        json_object_set(by_id, json_text(worker, "id"), worker);
    }
    json_each (offer, offers)
        json_array_append(json_object_get(json_object_get(by_id, json_text(offer, "worker_id")), "toolchains"),
                          json_object_get(offer, "toolchain"));
    json_each (load, loads)
        json_object_set(json_object_get(by_id, json_text(load, "worker_id")), "units", json_object_get(load, "count"));
    return loads ? g_steal_pointer(&workers) : NULL;
}

static json_t *describe_queue(Db *db, const char *namespace, GError **error)
{
    json_t *rows = actions_count_open(db, namespace, error);
    json_int_t queued = 0, running = 0;
    json_each (row, rows)
        *(g_str_equal(json_text(row, "state"), "queued") ? &queued : &running) += json_int(row, "count");
    return rows ? json_pack("{sI sI so}", "queued", queued, "running", running, "by_toolchain", rows) : NULL;
}

static void add_to(json_t *object, const char *key, int64_t amount)
{
    json_object_set_new(object, key, json_integer(json_int(object, key) + amount));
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

static json_t *describe_store(const Farm *farm, const char *namespace, GError **error)
{
    g_autoptr(json_t) store = blobs_totals(farm->db, namespace, error);
    if (!store || json_object_update_new(store, activity_sum(farm, results_count, "results", namespace, error)) < 0)
        return NULL;
    json_object_set_new(store, "max_bytes", json_integer(evictor_max_size(farm->evictor)));
    return g_steal_pointer(&store);
}

json_t *status_view(const Farm *farm, const char *namespace, GError **error)
{
    g_autoptr(json_t) workers = describe_workers(farm->db, namespace, error);
    g_autoptr(json_t) queue = workers ? describe_queue(farm->db, namespace, error) : NULL;
    g_autoptr(json_t) store = queue ? describe_store(farm, namespace, error) : NULL;
    g_autoptr(json_t) slurm = store ? slurm_describe(farm, namespace, error) : NULL;
    if (!slurm)
        return NULL;
    g_autoptr(GPtrArray) names = target_names();
    json_t *targets = json_array();
    strv_each (name, names->pdata)
        json_array_append_new(targets, describe_target(name, workers, queue));
    return json_pack("{ss ss so sO sO sO sO}", "version", ACCELFARM_VERSION, "namespace", namespace, "targets", targets,
                     "workers", workers, "queue", queue, "cache", store, "slurm", slurm);
}
