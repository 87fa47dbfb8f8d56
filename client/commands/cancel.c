#include "client/commands/commands.h"

bool command_cancel(Cli *cli, GError **error)
{
    g_autofree char *route =
        cli_parse(cli, NULL, 1, 1, error) ? cli_route("/v1/jobs/%s/cancel", cli->arguments[1]) : NULL;
    g_autoptr(json_t) job = route ? cli_call(cli, "POST", route, NULL, error) : NULL;
    if (cli_report_json(cli, job))
        return job;
    const char *state = json_text_or(job, "state", "");
    if (g_str_equal(state, "cancelled"))
        printf("job %s is cancelled\n", cli->arguments[1]);
    else
        cli_print_line(stdout, "job %s had already ended: %s", cli->arguments[1], state);
    return true;
}
