#include "client/commands/commands.h"

#include "client/build/follow.h"

static json_t *follow_into(Cli *cli, FILE *stream, GError **error)
{
    g_autoptr(Display) display = display_new(stream, NULL, false);
    return follow_job(cli->api, cli->arguments[1], display_add_row(display, "accelfarm"), false, error);
}

static bool print_as_json(Cli *cli, GError **error)
{
    char *log = NULL;
    size_t size;
    FILE *stream = open_memstream(&log, &size);
    g_autoptr(json_t) job = follow_into(cli, stream, error);
    fclose(stream);
    g_autoptr(json_t) result = json_pack("{ss ss? so}", "id", cli->arguments[1], "state", json_text(job, "state"),
                                         "log", json_from_bytes(log));
    free(log);
    if (job)
        cli_print_json(result);
    return job;
}

bool command_logs(Cli *cli, GError **error)
{
    /* Asking once first tells an absent farm from one that restarts while the log is followed. */
    g_autofree char *route = cli_parse(cli, NULL, 1, 1, error) ? cli_route("/v1/jobs/%s", cli->arguments[1]) : NULL;
    g_autoptr(json_t) job = route ? cli_call(cli, "GET", route, NULL, error) : NULL;
    if (!job || cli->json)
        return job && print_as_json(cli, error);
    g_autoptr(json_t) finished = follow_into(cli, stdout, error);
    if (json_text(finished, "message"))
        cli_warn("%s", json_text(finished, "message"));
    return finished;
}
