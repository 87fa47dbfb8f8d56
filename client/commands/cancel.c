#include "client/commands/commands.h"

#include <stdio.h>

bool command_cancel(Cli *cli, GError **error)
{
    g_autofree char *route =
        cli_parse(cli, NULL, 1, 1, error) ? cli_route("/v1/jobs/%s/cancel", cli->arguments[1]) : NULL;
    g_autoptr(json_t) job = route ? cli_call(cli, "POST", route, NULL, error) : NULL;
    if (!job)
        return false;
    g_autofree char *state = text_printable(json_text_or(job, "state", ""));
    if (cli->json)
        cli_print_json(job);
    else if (g_str_equal(state, "cancelled"))
        printf("job %s is cancelled\n", cli->arguments[1]);
    else
        printf("job %s had already ended: %s\n", cli->arguments[1], state);
    return true;
}
