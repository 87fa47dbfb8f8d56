#include "server/routes/status_view.h"

#include "common/project/environment.h"
#include "common/project/target.h"
#include "common/project/toolchain.h"
#include "server/db/blobs.h"
#include "server/db/history.h"
#include "server/db/pools.h"
#include "server/queue/scheduler.h"
#include "server/routes/views.h"

#include <string.h>

/* Gives `workers` back, with the times as a reader wants them. */
static json_t *with_silence(json_t *workers)
{
    json_each (worker, workers) {
        int64_t seen_at = json_int(worker, "seen_at"), silence = MAX(0, g_get_real_time() - seen_at);
        json_object_update_new(worker,
                               json_pack("{so sI sb}", "seen", view_time(seen_at), "silent_seconds",
                                         (json_int_t)(silence / G_USEC_PER_SEC), "silent", silence > WORKER_QUIET));
        json_object_del(worker, "seen_at");
    }
    return workers;
}

static json_t *describe_workers(Db *db, const char *namespace, GError **error)
{
    g_autoptr(json_t) workers = with_silence(workers_list(db, namespace, error));
    g_autoptr(json_t) offers = workers ? workers_offers(db, namespace, error) : NULL;
    g_autoptr(json_t) by_id = json_object();
    json_each (worker, workers) {
        json_object_set_new(worker, "toolchains", json_array());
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

/* Work in environments counts for its target, as the toolchain "environment". Gives `lanes` back. */
static json_t *with_targets(json_t *lanes)
{
    json_each (lane, lanes) {
        const char *target = json_text(json_object_get(lane, "need"), "built_for");
        if (target)
            json_object_set_new(lane, "selector",
                                json_sprintf("%s%s", target, strchr(json_text(lane, "selector"), '/')));
        json_object_del(lane, "need");
    }
    return lanes;
}

/* A worker that Slurm is about to start is no cause for alarm. */
static bool is_on_demand(const char *target, const json_t *slurm)
{
    json_each (pool, slurm)
        if (g_str_equal(json_text(pool, "target"), target) && !json_text(pool, "error"))
            return true;
    return false;
}

/* The queued work that no worker could take, even if it were idle. */
static json_t *describe_blocked(const Services *services, const char *namespace, const json_t *slurm, GError **error)
{
    g_autoptr(GPtrArray) lanes = lanes_list(services->db, error);
    g_autoptr(json_t) blocked = json_array(), rows = json_object();
    list_each (const Lane, lane, lanes) {
        if (!g_str_equal(lane->namespace, namespace) || lane->queued == 0 || !lane->lacking_since)
            continue;
        const char *start = lane->need->built_for ? lane->need->built_for : lane->selector;
        g_autofree char *target = g_strndup(start, strcspn(start, "/"));
        if (is_on_demand(target, slurm))
            continue;
        json_t *cause = scheduler_describe_wait(services->queue, &(Action){.lane_id = lane->id}, error);
        if (!cause)
            return NULL;
        g_autoptr(json_t) row = json_pack("{ss ss so}", "target", target, "kind", lane->kind, "waiting_for", cause);
        g_autofree char *key = json_canonical(row);
        if (!json_object_get(rows, key) && json_object_set(rows, key, row) == 0)
            json_array_append(blocked, row);
        add_to(json_object_get(rows, key), "count", lane->queued);
    }
    return lanes ? g_steal_pointer(&blocked) : NULL;
}

static json_t *describe_queue(Db *db, const char *namespace, GError **error)
{
    g_autoptr(json_t) lanes = with_targets(lanes_count_open(db, namespace, error)), rows = json_object();
    g_autoptr(json_t) queue = json_pack("{si si si si s[]}", "queued", 0, "running", 0, "queued_passes", 0,
                                        "running_passes", 0, "by_toolchain");
    json_each (lane, lanes) {
        const char *state = json_text(lane, "state");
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
static json_t *describe_target(const char *name, const json_t *status, const json_t *passes)
{
    json_t *target = json_pack("{ss si si si si s[] s{si si} s{si si} s{si si}}", "target", name, "workers", 0, "slots",
                               0, "busy", 0, "blocked", 0, "toolchains", "queued", "job", 0, "unit", 0, "running",
                               "job", 0, "unit", 0, "passes", "queued", 0, "running", 0);
    json_t *names = json_object_get(target, "toolchains");
    g_autofree char *prefix = g_strconcat(name, "/", NULL);
    json_each (worker, json_object_get(status, "workers")) {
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
    json_each (row, json_object_get(json_object_get(status, "queue"), "by_toolchain"))
        if (g_str_has_prefix(json_text(row, "selector"), prefix))
            add_to(json_object_get(target, json_text(row, "state")), json_text(row, "kind"), json_int(row, "count"));
    json_each (row, passes)
        if (g_str_has_prefix(json_text(row, "selector"), prefix))
            add_to(json_object_get(target, "passes"), json_text(row, "state"), json_int(row, "count"));
    json_each (row, json_object_get(status, "blocked"))
        if (g_str_equal(json_text(row, "target"), name))
            add_to(target, "blocked", json_int(row, "count"));
    return target;
}

static json_t *describe_store(const Services *services, const char *namespace, GError **error)
{
    g_autoptr(json_t) store = blobs_totals(services->db, namespace, error);
    g_autoptr(json_t) all = store ? blobs_footprint(services->db, error) : NULL;
    if (!all ||
        json_object_update_new(store, activity_sum(services->activity, results_count, "results", namespace, error)) < 0)
        return NULL;
    int64_t most = evictor_max_size(services->storage->evictor);
    json_object_set_new(store, "max_bytes", json_integer(most));
    /* Exact bytes would tell one namespace the sizes of another's files. */
    json_object_set_new(store, "percent_full", json_integer(MIN(json_int(all, "bytes") / MAX(most / 100, 1), 100)));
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

json_t *status_view(const Services *services, const char *namespace, GError **error)
{
    g_autoptr(json_t) workers = describe_workers(services->db, namespace, error);
    g_autoptr(json_t) queue = workers ? describe_queue(services->db, namespace, error) : NULL;
    g_autoptr(json_t) store = queue ? describe_store(services, namespace, error) : NULL;
    g_autoptr(json_t) slurm = store ? describe_pools(services->db, namespace, error) : NULL;
    g_autoptr(json_t) blocked = slurm ? describe_blocked(services, namespace, slurm, error) : NULL;
    g_autoptr(json_t) lost = blocked ? with_silence(workers_lost(services->db, namespace, error)) : NULL;
    g_autoptr(json_t) passes = lost ? with_targets(spans_open_passes(services->db, namespace, error)) : NULL;
    if (!passes)
        return NULL;
    json_t *targets = json_array();
    json_t *status =
        json_pack("{ss ss sb so sO sO sO sO sO sO}", "version", ACCELFARM_VERSION, "namespace", namespace, "healthy",
                  janitor_is_healthy(services->janitor), "targets", targets, "workers", workers, "lost_workers", lost,
                  "queue", queue, "blocked", blocked, "cache", store, "slurm", slurm);
    json_each (row, passes)
        add_to(queue, g_str_equal(json_text(row, "state"), "queued") ? "queued_passes" : "running_passes",
               json_int(row, "count"));
    g_autoptr(GPtrArray) names = target_names();
    strv_each (name, names->pdata)
        json_array_append_new(targets, describe_target(name, status, passes));
    return status;
}
