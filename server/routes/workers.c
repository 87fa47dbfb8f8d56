#include "server/routes/routes.h"

#include "common/bounds.h"
#include "common/target.h"
#include "server/db/logs.h"
#include "server/db/workers.h"
#include "server/routes/worker_id.h"
#include "server/scheduler.h"

static bool check_toolchain(const json_t *toolchain, GError **error)
{
    Digest digest;
    if (!target_find(json_text(toolchain, "target")))
        return fail(error, FARM_ERROR_INVALID,
                    "a toolchain is for a target that this farm does not know; upgrade accelfarmd");
    json_each (arch, json_object_get(toolchain, "archs"))
        if (!text_check_name("an architecture", json_string_value(arch), error))
            return false;
    return text_check_name("a toolchain's name", json_text(toolchain, "name"), error) &&
           text_check_name("a toolchain's version", json_text(toolchain, "version"), error) &&
           json_digest(toolchain, "identity", &digest, error) &&
           (!json_object_get(toolchain, "stamp") || json_digest(toolchain, "stamp", &digest, error));
}

bool handle_worker_register(Request *request, GError **error)
{
    Db *db = request->farm->db;
    g_autoptr(json_t) body = request_json(request, error);
    Digest id = worker_id(request);
    Registration worker = {id.hex,
                           request->namespace,
                           request->public_key,
                           json_text(body, "name"),
                           json_int(body, "slots"),
                           json_object_get(body, "toolchains")};
    if (!body || !text_check_name("a worker's name", worker.name, error))
        return false;
    json_each (toolchain, worker.toolchains)
        if (!check_toolchain(toolchain, error))
            return false;

    g_autoptr(Transaction) transaction = db_begin(db, error);
    if (!transaction || !workers_register(db, &worker, error) ||
        (json_flag(body, "restarted") &&
         !scheduler_release_worker(request->farm, worker.id, "the worker died", true, error)))
        return false;
    /* Its slots may be waiting while work for a new toolchain lies in the queue. */
    strv_each (kind, WORDS("job", "unit")) {
        g_autofree char *topic = actions_queue_topic(request->namespace, kind);
        db_notify(db, topic);
    }
    return db_commit(transaction, error) && reply_json(request, MHD_HTTP_OK, json_object());
}

bool handle_worker_leave(Request *request, GError **error)
{
    Db *db = request->farm->db;
    Digest id = worker_id(request);
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && scheduler_release_worker(request->farm, id.hex, "the worker was stopped", false, error) &&
           workers_remove(db, id.hex, error) && db_commit(transaction, error) &&
           reply_json(request, MHD_HTTP_OK, json_object());
}

/* A worker sends a piece again when it missed the reply, so the part that is already here is skipped. */
static bool append_log(Db *db, const json_t *action, const json_t *report, GError **error)
{
    size_t size;
    g_autofree uint8_t *data = g_base64_decode(json_text_or(report, "log", ""), &size);
    int64_t have = json_int(action, "log_size") - json_int(action, "log_start");
    size_t skip = (size_t)(have - CLAMP(json_int(report, "offset"), 0, have));
    return skip >= size || have > MAX_LOG_SIZE + MIB ||
           logs_append(db, json_text(action, "id"), data + skip, size - skip, error);
}

bool handle_worker_heartbeat(Request *request, GError **error)
{
    Db *db = request->farm->db;
    Digest id = worker_id(request);
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(Transaction) transaction = body ? db_begin(db, error) : NULL;
    g_autoptr(json_t) worker = transaction ? workers_touch(db, id.hex, request->public_key, error) : NULL;
    if (!worker)
        return false;
    g_autoptr(json_t) lost = json_array();
    json_each (report, json_object_get(body, "leases")) {
        g_autoptr(json_t) action = actions_renew(db, id.hex, json_text(report, "lease"), error);
        if (json_is_null(action))
            json_array_append(lost, json_object_get(report, "lease"));
        else if (!action || !append_log(db, action, report, error))
            return false;
    }
    return db_commit(transaction, error) && reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "lost", lost));
}
