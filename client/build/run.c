#include "client/build/run.h"

#include "client/build/follow.h"
#include "client/build/install.h"
#include "common/net/slow_call.h"

/* The farm cancels a job whose client has not asked about it for this long. */
#define ABANDON_SECONDS 120
#define UPLOAD_PATIENCE_SECONDS 60

typedef struct {
    Installer installer;
    const Latch *stop;
    DisplayRow *row;
    json_t *job;
    int64_t submitted_at;
    GThread *thread;
    GError *error;
    int status;
} Run;

static void run_free(void *data)
{
    Run *run = data;
    json_decref(run->job);
    g_clear_error(&run->error);
    g_free(run);
}

static bool upload(Api *api, const Project *project, DisplayRow *row, GError **error)
{
    TransferCount count = {0};
    g_autoptr(GError) cause = NULL;
    display_say(row, DISPLAY_STATUS, "uploading what the farm lacks");
    if (transfer_upload(api, project->snapshot->upload, &count, &cause)) {
        g_autofree char *size = g_format_size_full((uint64_t)count.bytes, G_FORMAT_SIZE_IEC_UNITS);
        display_say(row, DISPLAY_STATUS, "uploaded %" G_GINT64_FORMAT " files and folders, %s", count.blobs, size);
        return true;
    }
    /* An editor saved or removed a file meanwhile. */
    if (error_is(cause, FARM_ERROR_CORRUPT))
        return fail_as(error, FARM_ERROR_INCOMPLETE, &cause);
    return fail_with(error, &cause);
}

static void say_progress(const char *progress, void *row)
{
    display_say(row, DISPLAY_STATUS, "%s", progress);
}

/* Asking first makes an unchanged project one round trip. */
static bool submit(Api *api, const BuildRequest *request, const Project *project, const char *name, Run *run)
{
    g_autoptr(json_t) body = json_pack(
        "{ss sO s{s{sO}} sb so* so*}", "target", name, "source", project->source, "manifest", "targets", name,
        run->installer.settings, "no_cache", request->no_cache, "abandon_after",
        request->detach ? NULL : json_integer(ABANDON_SECONDS), "update", request->update ? json_true() : NULL);
    Narrator narrator = {say_progress, run->row};
    run->submitted_at = g_get_monotonic_time();
    run->job = slow_call_json(api, "/v1/jobs", body, &narrator, &run->error);
    if (error_is(run->error, FARM_ERROR_INCOMPLETE) && project->snapshot) {
        g_clear_error(&run->error);
        api_set_patience(api, UPLOAD_PATIENCE_SECONDS);
        if (upload(api, project, run->row, &run->error))
            run->job = slow_call_json(api, "/v1/jobs", body, &narrator, &run->error);
    }
    return run->job && text_check_name("a job's id", json_text(run->job, "id"), &run->error);
}

static void report_end(Run *run)
{
    const json_t *job = run->job;
    const char *test = json_text(job, "test"), *id = json_text_or(job, "id", "");
    g_autofree char *about_test = test ? g_strconcat("; test ", test, NULL) : g_strdup("");
    double seconds = (double)(g_get_monotonic_time() - run->submitted_at) / G_USEC_PER_SEC;
    run->status = job_exit_status(job);
    if (run->status != 0)
        display_say(run->row, DISPLAY_END, "%s: %s (job %s)", json_text_or(job, "state", ""),
                    json_text_or(job, "message", ""), id);
    else if (json_flag(job, "cached"))
        display_say(run->row, DISPLAY_END, "cached%s (job %s)", about_test, id);
    else
        display_say(run->row, DISPLAY_END, "built in %.1f s on %s%s (job %s)", seconds, json_text_or(job, "worker", ""),
                    about_test, id);
}

static void cancel(Run *run, Api *api)
{
    g_autofree char *route = cli_route("/v1/jobs/%s/cancel", json_text(run->job, "id"));
    api_set_cancel(api, NULL);
    api_set_patience(api, 0);
    json_t *cancelled = api_json(api, "POST", route, NULL, NULL);
    if (cancelled) {
        json_decref(run->job);
        run->job = cancelled;
    }
}

static bool complete(Run *run, Api *api)
{
    if (!job_is_finished(run->job) || !json_flag(run->job, "cached")) {
        json_t *finished = follow_job(api, json_text(run->job, "id"), run->row, true, &run->error);
        if (!finished)
            return false;
        json_decref(run->job);
        run->job = finished;
    }
    return !run->installer.out || install_results(&run->installer, run->job, run->row, &run->error);
}

static void *see_through(void *data)
{
    Run *run = data;
    g_autoptr(Api) api = api_new(run->installer.config, run->stop);
    api_set_patience(api, FOLLOW_PATIENCE_SECONDS);
    run->installer.api = api;
    if (complete(run, api)) {
        report_end(run);
        return NULL;
    }
    if (!job_is_finished(run->job) && !error_is(run->error, FARM_ERROR_UNREACHABLE))
        cancel(run, api);
    run->status = cli_status_for(run->error);
    display_say(run->row, DISPLAY_END, "%s", run->error->message);
    return NULL;
}

/* Says whether to go on with the other jobs. */
static bool start(Cli *cli, const BuildRequest *request, const Project *project, const char *name, Run *run)
{
    if (submit(cli->api, request, project, name, run)) {
        if (request->detach)
            display_say(run->row, DISPLAY_END, "%s (job %s)", json_text_or(run->job, "state", ""),
                        json_text(run->job, "id"));
        else
            run->thread = g_thread_new("job", see_through, run);
        return true;
    }
    if (!error_is(run->error, FARM_ERROR_NO_TOOLCHAIN))
        return false;
    run->status = EXIT_FARM;
    display_say(run->row, DISPLAY_END, "refused: %s", run->error->message);
    return true;
}

bool build_run(Cli *cli, const BuildRequest *request, const Project *project, const Latch *stop, json_t *jobs,
               GError **error)
{
    g_autoptr(Display) display = display_new(stderr, project->snapshot ? request->folder : NULL, true);
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func(run_free);
    json_each_member (name, project->jobs) {
        Run *run = g_new(Run, 1);
        *run = (Run){{NULL, cli->config, cli_memo(cli), project->leaves_artifacts ? NULL : request->out,
                      project->source, json_object_get(project->jobs, name), request->folder},
                     stop,
                     .row = display_add_row(display, name)};
        g_ptr_array_add(runs, run);
    }

    g_autoptr(GError) cause = NULL;
    unsigned started = 0;
    api_set_cancel(cli->api, stop);
    json_each_member (name, project->jobs) {
        Run *run = runs->pdata[started++];
        if (!start(cli, request, project, name, run)) {
            cause = g_steal_pointer(&run->error);
            break;
        }
    }
    for (unsigned i = 0; i < started; i++) {
        Run *run = runs->pdata[i];
        if (run->thread)
            g_thread_join(run->thread);
        if (!cause && error_is(run->error, FARM_ERROR_INCOMPLETE))
            cause = g_steal_pointer(&run->error);
        json_array_append(jobs, run->job);
        cli->status = MAX(cli->status, run->status);
    }
    return !cause || fail_with(error, &cause);
}
