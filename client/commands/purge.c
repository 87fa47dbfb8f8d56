#include "client/commands/commands.h"

bool command_purge(Cli *cli, GError **error)
{
    g_autofree char *key = NULL;
    g_autofree char *worker = NULL;
    const GOptionEntry entries[] = {
        {"key", 0, 0, G_OPTION_ARG_STRING, &key, "All that this key or token submitted or stored", "NAME"},
        {"worker", 0, 0, G_OPTION_ARG_STRING, &worker, "All that this worker built, and all that was built from it",
         "NAME"},
        {0},
    };
    if (!cli_parse(cli, entries, 0, 1, error))
        return false;
    g_autoptr(json_t) body =
        json_pack("{so* ss* ss*}", "job", cli->arguments[1] ? json_from_bytes(cli->arguments[1]) : NULL, "key", key,
                  "worker", worker);
    g_autoptr(json_t) counts = cli_call(cli, "POST", "/v1/purge", body, error);
    if (!cli_report_json(cli, counts))
        json_each_member (kind, counts)
            if (text_check_name("a kind", kind, NULL))
                printf("%s removed: %" G_GINT64_FORMAT "\n", kind, json_int(counts, kind));
    return counts;
}
