#include "server/routes/views.h"

#include "common/attest/dsse.h"
#include "common/attest/provenance.h"
#include "server/db/actions.h"
#include "server/db/jobs.h"
#include "server/queue/waiting.h"

json_t *view_time(const json_t *row, const char *column)
{
    g_autofree char *text = json_int(row, column) ? text_time(json_int(row, column)) : NULL;
    return text ? json_string(text) : json_null();
}

json_t *view_url(const Farm *farm, const char *target)
{
    return json_sprintf("%s%s", farm->public_url, target + g_str_has_suffix(farm->public_url, "/"));
}

static void add_result(json_t *view, const json_t *result, bool cached)
{
    strv_each (key, WORDS("artifacts", "toolchain", "exit_status", "test", "units", "purged"))
        if (json_object_get(result, key))
            json_object_set(view, key, json_object_get(result, key));
    if (cached)
        json_object_set_new(view, "units", json_pack("{si si}", "compiled", 0, "cached", 0));
}

json_t *job_view(const Farm *farm, const json_t *row, ViewDetail detail, GError **error)
{
    g_autoptr(json_t) action = detail == VIEW_BRIEF ? jobs_get_action(farm->db, row, error)
                                                    : actions_get_body(farm->db, json_text(row, "action_id"), error);
    if (!action)
        return NULL;
    const char *state = json_text(row, "state");
    const json_t *request = json_object_get(action, "request");
    bool cached = json_int(row, "cached");
    g_autoptr(json_t) view = json_pack(
        "{ss ss ss ss sb ss? ss? ss sO so so so}", "id", json_text(row, "id"), "name", json_text(row, "name"), "target",
        json_text(row, "target"), "state", state, "cached", cached, "worker", json_text(action, "worker_name"),
        "message", json_text(row, "message"), "key", json_text(row, "key_name"), "source",
        json_object_get(row, "source"), "created", view_time(row, "created_at"), "started",
        view_time(action, "started_at"), "finished", view_time(action, "finished_at"));
    g_autofree char *path = g_strconcat("/jobs/", json_text(row, "id"), NULL);
    json_object_set_new(view, "url", view_url(farm, path));
    json_object_set(view, "project", json_object_get(json_object_get(request, "settings"), "name"));
    if (detail == VIEW_BRIEF)
        return g_steal_pointer(&view);

    json_object_update_new(view, json_pack("{s[] s{si si}}", "artifacts", "units", "compiled", 0, "cached", 0));
    if (g_str_equal(state, "queued") &&
        json_object_set_new(view, "waiting_for", waiting_describe(farm, action, error)) < 0)
        return NULL;
    /* The row was read first, so the action may be ahead of it, or have gone on for another job. */
    if (g_str_equal(state, json_text_or(action, "state", "")))
        add_result(view, json_object_get(action, "result"), cached);
    if (detail == VIEW_LISTED)
        return g_steal_pointer(&view);

    if (!cached)
        json_object_set(view, "misses", json_object_get(json_object_get(action, "result"), "misses"));
    json_object_set(view, "manifest", json_object_get(request, "settings"));
    json_object_set(view, "deps", json_object_get(request, "deps"));
    if (g_str_equal(state, "succeeded") && !json_flag(view, "purged")) {
        g_autoptr(json_t) statement = provenance_statement(view, farm->key.public_key.hex);
        json_object_set_new(view, "provenance", dsse_seal(statement, &farm->key));
    }
    return g_steal_pointer(&view);
}
