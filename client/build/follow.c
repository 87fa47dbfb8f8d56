#include "client/build/follow.h"

#include "client/cli/cli.h"

#define POLL_SECONDS 15

typedef struct {
    Api *api;
    char *route;
    DisplayRow *row;
    char state[16];
    int64_t offset;
    bool complete;
} Follower;

bool job_is_finished(const json_t *job)
{
    return !g_strv_contains(WORDS("queued", "running"), json_text_or(job, "state", ""));
}

int job_exit_status(const json_t *job)
{
    const char *state = json_text_or(job, "state", "");
    if (json_flag(job, "purged"))
        return EXIT_FARM;
    return g_str_equal(state, "succeeded") ? 0 : g_str_equal(state, "error") ? EXIT_FARM : EXIT_BUILD_FAILED;
}

static GBytes *await_log(Follower *follower, int seconds, GError **error)
{
    g_autofree char *target = g_strdup_printf("%s/log?offset=%" G_GINT64_FORMAT "&state=%s&wait=%d", follower->route,
                                              follower->offset, follower->state, seconds);
    ApiCall call = {"GET", target, .wait_seconds = seconds};
    g_autoptr(GError) cause = NULL;
    api_set_patience(follower->api, 0);
    GBytes *log = api_call(follower->api, &call, &cause);
    api_set_patience(follower->api, FOLLOW_PATIENCE_SECONDS);
    if (error_is(cause, FARM_ERROR_UNREACHABLE)) {
        display_say(follower->row, DISPLAY_STATUS, "the farm does not answer; waiting up to %d minutes for it",
                    FOLLOW_PATIENCE_SECONDS / 60);
        return api_call(follower->api, &call, error);
    }
    if (!log)
        fail_with(error, &cause);
    return log;
}

static bool narrate_state(const Follower *follower, GError **error)
{
    g_autoptr(json_t) job = api_json(follower->api, "GET", follower->route, NULL, error);
    if (json_text(job, "waiting_for"))
        display_say(follower->row, DISPLAY_STATUS, "job %s waits for %s", json_text_or(job, "id", ""),
                    json_text(job, "waiting_for"));
    else if (job && json_text(job, "worker"))
        display_say(follower->row, DISPLAY_STATUS, "job %s runs on %s", json_text_or(job, "id", ""),
                    json_text(job, "worker"));
    return job;
}

json_t *follow_job(Api *api, const char *id, DisplayRow *row, bool narrate, GError **error)
{
    g_autofree char *route = cli_route("/v1/jobs/%s", id);
    Follower follower = {api, route, row, .state = "queued"};
    g_autoptr(json_t) job = narrate ? api_json(api, "GET", route, NULL, error) : NULL;
    if (narrate && !job)
        return NULL;
    if (json_text(job, "url"))
        display_say(row, DISPLAY_NOTE, "%s", json_text(job, "url"));
    /* Most jobs are leased at once, so a wait is mentioned only after a second. */
    for (int seconds = 1; !follower.complete; seconds = POLL_SECONDS) {
        g_autoptr(GBytes) log = await_log(&follower, seconds, error);
        if (!log)
            return NULL;
        const char *state = api_reply_header(api, "Accelfarm-Job-State");
        if (!state || !text_check_name("a state", state, NULL))
            return fail_null(error, FARM_ERROR_SYSTEM,
                             "the farm's reply lacks the job's state; a proxy may be dropping its headers");
        bool news = !g_str_equal(state, follower.state) || g_str_equal(state, "queued");
        g_strlcpy(follower.state, state, sizeof follower.state);
        follower.complete = g_strcmp0(api_reply_header(api, "Accelfarm-Log-Complete"), "?1") == 0;
        follower.offset += (int64_t)g_bytes_get_size(log);
        if (narrate && news && !follower.complete && !narrate_state(&follower, error))
            return NULL;
        display_log(row, g_bytes_get_data(log, NULL), g_bytes_get_size(log));
    }
    display_flush(row);
    return api_json(api, "GET", route, NULL, error);
}
