#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "common/project/target.h"
#include "server/db/logs.h"
#include "server/db/pools.h"
#include "server/queue/scheduler.h"
#include "server/routes/worker_id.h"

#define MAX_SLOTS 1024
#define MAX_MEMORY (MIB * GIB)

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
                           json_object_get(body, "toolchains"),
                           json_int(body, "memory"),
                           json_flag(body, "draining")};
    if (!body || !text_check_name("a worker's name", worker.name, error))
        return false;
    if (!json_is_array(worker.toolchains) || worker.slots < 1 || worker.slots > MAX_SLOTS || worker.memory < 0 ||
        worker.memory > MAX_MEMORY)
        return fail(error, FARM_ERROR_INVALID,
                    "a worker needs a list of 'toolchains' and 1 to %d 'slots', and has at most 1 PiB of 'memory'",
                    MAX_SLOTS);
    json_each (toolchain, worker.toolchains)
        if (!check_toolchain(toolchain, error))
            return false;

    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && workers_register(db, &worker, error) && pools_note_worker(db, &worker, error) &&
           (!json_flag(body, "restarted") ||
            scheduler_release_worker(request->farm, worker.id, "the worker died", true, error)) &&
           db_commit(transaction, error) && reply_json(request, MHD_HTTP_OK, json_object());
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

typedef struct {
    const char *worker;
    const json_t *reports;
    json_t *lost;
} Heartbeat;

static bool write_heartbeat(Db *db, void *context, GError **error)
{
    const Heartbeat *heartbeat = context;
    json_each (report, heartbeat->reports) {
        g_autoptr(json_t) action = actions_renew(db, heartbeat->worker, json_text(report, "lease"), error);
        if (json_is_null(action))
            json_array_append(heartbeat->lost, json_object_get(report, "lease"));
        else if (!action || !append_log(db, action, report, error))
            return false;
    }
    return workers_touch(db, heartbeat->worker, g_get_real_time(), error);
}

bool handle_worker_heartbeat(Request *request, GError **error)
{
    Db *db = request->farm->db;
    Digest id = worker_id(request);
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(json_t) worker = body ? workers_get(db, id.hex, NULL, error) : NULL;
    g_autoptr(json_t) lost = json_array();
    Heartbeat heartbeat = {id.hex, json_object_get(body, "leases"), lost};
    return worker && db_write_together(db, write_heartbeat, &heartbeat, error) &&
           reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "lost", lost));
}
