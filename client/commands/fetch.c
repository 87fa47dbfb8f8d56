#include "client/commands/commands.h"

#include "client/build/follow.h"
#include "client/build/install.h"
#include "client/build/results_text.h"

static json_t *await_job(Cli *cli, GError **error)
{
    g_autofree char *route = cli_route("/v1/jobs/%s", cli->arguments[1]);
    g_autoptr(json_t) job = cli_call(cli, "GET", route, NULL, error);
    if (!job || job_is_finished(job))
        return g_steal_pointer(&job);
    g_autoptr(Display) display = display_new(stderr, NULL, true);
    return follow_job(cli->api, cli->arguments[1], display_add_row(display, json_text_or(job, "name", "")), true,
                      error);
}

static bool download(Cli *cli, const json_t *job, const char *out, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Display) display = display_new(stderr, ".", false);
    DisplayRow *row = display_add_row(display, json_text_or(job, "name", ""));
    if (install_results(&(Installer){cli->api, cli->config, cli_memo(cli), .out = out}, job, row, &cause))
        return true;
    if (error_is(cause, FARM_ERROR_INCOMPLETE))
        return fail(error, FARM_ERROR_INCOMPLETE,
                    "the farm no longer has this job's artifacts whole; run the build again");
    return fail_with(error, &cause);
}

bool command_fetch(Cli *cli, GError **error)
{
    g_autofree char *given = NULL;
    const GOptionEntry entries[] = {
        {"out", 0, 0, G_OPTION_ARG_FILENAME, &given, "Where artifacts land (default: " DEFAULT_OUT ")", "DIR"}, {0}};
    g_autoptr(json_t) job = cli_parse(cli, entries, 1, 1, error) ? await_job(cli, error) : NULL;
    if (!job)
        return false;
    const char *out = given ? given : DEFAULT_OUT;
    cli->status = job_exit_status(job);
    if (!download(cli, job, out, error))
        return false;
    if (cli->status != 0)
        cli_warn("job %s %s: %s", cli->arguments[1],
                 json_array_size(json_object_get(job, "artifacts")) > 0 ? "failed" : "has no artifacts",
                 json_text_or(job, "message", ""));
    json_object_del(job, "provenance");
    if (!cli_report_json(cli, job))
        results_text_artifacts(out, job);
    return true;
}
