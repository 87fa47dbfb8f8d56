#include "client/commands/commands.h"

#include "common/base/program.h"

bool command_jobs(Cli *cli, GError **error)
{
    g_autofree char *state = NULL;
    g_autofree char *given_limit = NULL;
    const GOptionEntry entries[] = {
        {"state", 0, 0, G_OPTION_ARG_FILENAME, &state,
         "Only jobs that are queued, running, succeeded, failed, cancelled or error", "STATE"},
        {"limit", 0, 0, G_OPTION_ARG_FILENAME, &given_limit, "How many to list, newest first (default: 50)", "N"},
        {0},
    };
    int limit = 50;
    if (!cli_parse(cli, entries, 0, 0, error) || !program_parse_number("--limit", given_limit, 1, 1000, &limit, error))
        return false;
    Words states = WORDS("queued", "running", "succeeded", "failed", "cancelled", "error");
    if (state && !g_strv_contains(states, state)) {
        g_autofree char *hint = text_suggest(state, states);
        return fail(error, FARM_ERROR_INVALID, "unknown state '%s'; %s", state, hint);
    }
    g_autofree char *route =
        g_strdup_printf("/v1/jobs?limit=%d&state=%s&brief=%d", limit, state ? state : "", !cli->json);
    g_autoptr(json_t) result = cli_call(cli, "GET", route, NULL, error);
    if (!cli_report_json(cli, result))
        cli_print_table(json_object_get(result, "jobs"),
                        WORDS("id", "name", "state", "cached", "key", "worker", "created"));
    return result;
}
