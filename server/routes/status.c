#include "server/routes/routes.h"

#include "server/db/actions.h"
#include "server/db/blobs.h"
#include "server/db/workers.h"
#include "server/job_view.h"

bool handle_health(Request *request, GError **error G_GNUC_UNUSED)
{
    return reply_bytes(request, MHD_HTTP_OK, "text/plain", g_bytes_new_static("ok\n", 3));
}

static json_t *describe_workers(Db *db, const char *namespace, GError **error)
{
    g_autoptr(json_t) workers = workers_list(db, namespace, error);
    g_autoptr(json_t) offers = workers ? workers_offers(db, namespace, error) : NULL;
    json_each (worker, workers) {
        json_t *toolchains = json_array();
        json_each (offer, offers)
            if (json_equal(json_object_get(offer, "worker_id"), json_object_get(worker, "id")))
                json_array_append(toolchains, json_object_get(offer, "toolchain"));
        json_object_set_new(worker, "toolchains", toolchains);
        json_object_set_new(worker, "seen", view_time(worker, "seen_at"));
        json_object_del(worker, "seen_at");
    }
    return offers ? g_steal_pointer(&workers) : NULL;
}

static json_t *describe_queue(Db *db, const char *namespace, GError **error)
{
    json_t *rows = actions_count_open(db, namespace, error);
    json_int_t queued = 0, running = 0;
    json_each (row, rows)
        *(g_str_equal(json_text(row, "state"), "queued") ? &queued : &running) += json_int(row, "count");
    return rows ? json_pack("{sI sI so}", "queued", queued, "running", running, "by_toolchain", rows) : NULL;
}

bool handle_status(Request *request, GError **error)
{
    Db *db = request->farm->db;
    g_autoptr(json_t) workers = describe_workers(db, request->namespace, error);
    g_autoptr(json_t) queue = workers ? describe_queue(db, request->namespace, error) : NULL;
    g_autoptr(json_t) cache = queue ? blobs_totals(db, request->namespace, error) : NULL;
    return cache && json_object_update_new(cache, results_count(db, request->namespace, error)) == 0 &&
           reply_json(request, MHD_HTTP_OK,
                      json_pack("{ss sO sO sO}", "version", ACCELFARM_VERSION, "workers", workers, "queue", queue,
                                "cache", cache));
}
