#include "server/routes/routes.h"

#include "server/db/jobs.h"
#include "server/db/upkeep.h"
#include "server/http/journal.h"

bool handle_purge(Request *request, GError **error)
{
    Db *db = request->farm->db;
    g_autoptr(json_t) body = request_json(request, error);
    const char *id = json_text(body, "job"), *key = json_text(body, "key"), *worker = json_text(body, "worker");
    if (!body)
        return false;
    if (!!id + !!key + !!worker != 1)
        return fail(error, FARM_ERROR_INVALID, "name exactly one of a job, a key and a worker");
    if (!id && request->role != ROLE_ADMIN)
        return fail(error, FARM_ERROR_FORBIDDEN, "only an admin can purge by key or by worker");
    g_autoptr(json_t) job = id ? jobs_get(db, request->namespace, id, error) : json_object();
    if (json_is_null(job))
        return fail(error, FARM_ERROR_NOT_FOUND, "there is no job '%s'; see 'accelfarm jobs'", id);
    json_t *counts = job ? upkeep_purge(db, request->namespace, id, key, worker, error) : NULL;
    const char *kind = id ? "job" : key ? "key" : "worker", *name = json_text(body, kind);
    if (counts)
        journal_audit(request, "results.purge", json_pack("{ss sO}", kind, name, "removed", counts),
                      "purged the results of %s '%s'", kind, name);
    return reply_json(request, MHD_HTTP_OK, counts);
}
