#include "server/routes/views.h"

#include "common/attest/dsse.h"
#include "common/attest/provenance.h"
#include "server/queue/scheduler.h"

json_t *view_time(int64_t time)
{
    g_autofree char *text = time ? text_time(time) : NULL;
    return text ? json_string(text) : json_null();
}

json_t *view_url(const Services *services, const char *target)
{
    return json_sprintf("%s%s", services->identity->public_url,
                        target + g_str_has_suffix(services->identity->public_url, "/"));
}

static void add_result(json_t *view, const json_t *result, bool cached)
{
    strv_each (key, WORDS("artifacts", "toolchain", "exit_status", "test", "tests", "compile_commands", "units",
                          "passes", "purged"))
        if (json_object_get(result, key))
            json_object_set(view, key, json_object_get(result, key));
    if (cached)
        json_object_update_new(view, json_pack("{s{si si} s{si si}}", "units", "compiled", 0, "cached", 0, "passes",
                                               "run", 0, "cached", 0));
}

json_t *job_view(const Services *services, const Job *job, ViewDetail detail, GError **error)
{
    g_autoptr(Action) action = actions_get_body(services->db, job->action_id, detail != VIEW_BRIEF, error);
    if (!action)
        return NULL;
    jobs_cut(job, action);
    const char *state = job->state;
    const json_t *request = action->request;
    bool cached = job->cached;
    g_autoptr(json_t) view =
        json_pack("{ss ss ss ss sb ss? so? ss sO so so so}", "id", job->id, "name", job->name, "target", job->target,
                  "state", state, "cached", cached, "worker", action->worker_name, "message",
                  job->message ? json_from_bytes(job->message) : NULL, "key", job->key_name, "source",
                  (json_t *)job->source, "created", view_time(job->created_at), "started",
                  view_time(action->started_at), "finished", view_time(action->finished_at));
    g_autofree char *path = g_strconcat("/jobs/", job->id, NULL);
    json_object_set_new(view, "url", view_url(services, path));
    json_object_set(view, "project", json_object_get(json_object_get(request, "settings"), "name"));
    if (g_str_equal(state, "running"))
        json_object_set_new(view, "worker_id", json_string(action->worker_id));
    if (detail == VIEW_BRIEF)
        return g_steal_pointer(&view);

    json_object_update_new(view, json_pack("{s[] s{si si} s{si si}}", "artifacts", "units", "compiled", 0, "cached", 0,
                                           "passes", "run", 0, "cached", 0));
    if (g_str_equal(state, "queued") &&
        json_object_set_new(view, "waiting_for", scheduler_describe_wait(services->queue, action, error)) < 0)
        return NULL;
    /* The job was read first, so the action may be ahead of it, or have gone on for another job. */
    if (g_strcmp0(state, action->state) == 0)
        add_result(view, action->result, cached);
    if (detail == VIEW_LISTED)
        return g_steal_pointer(&view);

    if (job->cut)
        json_object_clear(action->result);
    if (!cached)
        json_object_set(view, "misses", json_object_get(action->result, "misses"));
    json_object_set(view, "manifest", json_object_get(request, "settings"));
    json_object_set(view, "deps", json_object_get(request, "deps"));
    json_t *environment = json_copy(json_object_get(request, "pin"));
    json_object_set(environment, "digest", json_object_get(request, "environment"));
    json_object_set_new(view, "environment", environment);
    json_object_set(view, "fetched", json_object_get(action->result, "fetched"));
    if (g_str_equal(state, "succeeded") && !json_flag(view, "purged")) {
        g_autoptr(json_t) statement = provenance_statement(view, services->identity->key.public_key.hex);
        json_object_set_new(view, "provenance", dsse_seal(statement, &services->identity->key));
    }
    return g_steal_pointer(&view);
}
