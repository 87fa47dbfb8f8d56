#include "client/commands/commands.h"

#include "client/build/display.h"
#include "client/build/install.h"
#include "client/build/pins.h"
#include "client/build/results_text.h"
#include "client/build/run.h"

#define ATTEMPTS 5
/* A shell opens the log of `| tee` about when it starts this program. */
#define JUST_BEFORE (G_USEC_PER_SEC / 10)
/* Some file systems keep times in steps of two seconds. */
#define COARSEST_TICK (2 * G_TIME_SPAN_SECOND)

static bool parse(Cli *cli, BuildRequest *request, GError **error)
{
    request->configure_options = cli_take_rest(cli);
    const GOptionEntry entries[] = {
        {"git", 0, 0, G_OPTION_ARG_FILENAME, &request->git, "A repository for the farm to fetch, in place of DIR",
         "URL"},
        {"ref", 0, 0, G_OPTION_ARG_FILENAME, &request->ref, "Its branch, tag or commit (default: its HEAD)", "REF"},
        {"target", 't', 0, G_OPTION_ARG_FILENAME_ARRAY, &request->targets,
         "A target, or an entry of the manifest's (default: all entries)", "T"},
        {"arch", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &request->archs, "What to generate code for, such as z15 or sm_90",
         "A"},
        {"manifest", 0, 0, G_OPTION_ARG_FILENAME, &request->manifest,
         "A manifest on this machine (default: the source's accelfarm.json)", "FILE"},
        {"recipe", 0, 0, G_OPTION_ARG_FILENAME, &request->recipe,
         "How to build, such as cmake or make (default: from the files)", "R"},
        {"goal", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &request->goals,
         "A goal of the build system, in place of building and installing all", "G"},
        {"output", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &request->outputs,
         "Files to return, in place of the manifest's outputs", "GLOB"},
        {"out", 0, 0, G_OPTION_ARG_FILENAME, &request->out, "Where artifacts land (default: " DEFAULT_OUT ")", "DIR"},
        {"no-cache", 0, 0, G_OPTION_ARG_NONE, &request->no_cache, "Build again, whatever the farm has kept", NULL},
        {"detach", 0, 0, G_OPTION_ARG_NONE, &request->detach, "Print the jobs' ids, and do not wait", NULL},
        {0},
    };
    if (!cli_parse(cli, entries, 0, 1, error))
        return false;
    if (request->git ? cli->arguments[1] : request->ref)
        return fail(error, FARM_ERROR_INVALID, "build either a folder, or --git URL with an optional --ref");
    request->folder = cli->arguments[1] ? cli->arguments[1] : ".";
    if (!request->out)
        request->out = g_strdup(DEFAULT_OUT);
    return true;
}

static bool attempt(Cli *cli, const BuildRequest *request, const Latch **stop, json_t *jobs, GError **error)
{
    /* A mistake in the project is worth hearing of even with no farm set up. */
    g_autoptr(GError) no_farm = NULL;
    g_auto(Project) project = {0};
    cli_connect(cli, &no_farm);
    if (!request->git && !project_from_folder(&project, request, cli->config, cli_memo(cli), error))
        return false;
    if (no_farm)
        return fail_with(error, &no_farm);
    if (request->git && !project_from_git(&project, request, cli->api, error))
        return false;
    /* Until now, there was nothing to cancel, and Ctrl-C could end the program as usual. */
    if (!*stop)
        *stop = latch_for_signals();
    cli->status = 0;
    json_array_clear(jobs);
    bool ran = build_run(cli, request, &project, *stop, jobs, error);
    pins_add_environments(&project, jobs);
    return ran;
}

/* A job that was followed has had its page printed, while it ran. */
static void print_pages(const BuildRequest *request, const json_t *jobs)
{
    g_autoptr(Display) display = display_new(stderr, NULL, false);
    json_each (job, jobs)
        if ((request->detach || json_flag(job, "cached")) && json_text(job, "url"))
            display_say(display_add_row(display, json_text_or(job, "name", "")), DISPLAY_NOTE, "%s",
                        json_text(job, "url"));
}

static void print_jobs(const Cli *cli, const BuildRequest *request, json_t *jobs)
{
    print_pages(request, jobs);
    json_each (job, jobs)
        json_object_del(job, "provenance");
    g_autoptr(json_t) result = json_pack("{sO}", "jobs", jobs);
    if (cli_report_json(cli, result))
        return;
    json_each (job, jobs)
        if (request->detach)
            puts(json_text(job, "id"));
        else
            results_text_artifacts(request->out, job);
}

bool command_build(Cli *cli, GError **error)
{
    g_auto(BuildRequest) request = {0};
    if (!parse(cli, &request, error))
        return false;
    g_autoptr(json_t) jobs = json_array();
    const Latch *stop = NULL;
    request.busy_since = g_get_real_time() - JUST_BEFORE;
    for (int count = 1;; count++) {
        g_autoptr(GError) cause = NULL;
        if (attempt(cli, &request, &stop, jobs, &cause))
            break;
        if (count == ATTEMPTS || !error_is(cause, FARM_ERROR_INCOMPLETE))
            return fail_with(error, &cause);
        cli_warn("%s; starting again", cause->message);
        request.busy_since -= COARSEST_TICK;
    }
    print_jobs(cli, &request, jobs);
    return true;
}
