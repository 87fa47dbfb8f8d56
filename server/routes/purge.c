#include "server/routes/routes.h"

#include "server/db/purges.h"
#include "server/http/journal.h"

bool handle_purge(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    const char *id = json_text(body, "job"), *key = json_text(body, "key"), *worker = json_text(body, "worker");
    if (!body)
        return false;
    if (!!id + !!key + !!worker != 1)
        return fail(error, FARM_ERROR_INVALID, "name exactly one of a job, a key and a worker");
    if (!id && request->role != ROLE_ADMIN)
        return fail(error, FARM_ERROR_FORBIDDEN, "only an admin can purge by key or by worker");
    g_autoptr(Job) job = id ? jobs_get(request->db, request->namespace, id, error) : NULL;
    if (id && !job)
        return false;
    const char *kind = id ? "job" : key ? "key" : "worker", *name = json_text(body, kind);
    g_autofree char *now = text_time(g_get_real_time());
    g_autofree char *reason =
        g_strdup_printf("its result ended when '%s' purged the %s '%s' on %.10s; run the build again",
                        request->key->name, kind, name, now);
    json_t *counts = purges_run(request->db, &(Purge){request->namespace, id, key, worker, reason}, error);
    if (counts)
        journal_audit(request, "results.purge", json_pack("{ss sO}", kind, name, "removed", counts),
                      "purged the results of %s '%s'", kind, name);
    return reply_json(request, MHD_HTTP_OK, counts);
}

bool handle_purge_last(Request *request, GError **error)
{
    int64_t time;
    return purges_last(request->db, request->namespace, &time, error) &&
           reply_json(request, MHD_HTTP_OK, json_pack("{sI}", "last", (json_int_t)time));
}
