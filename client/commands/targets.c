#include "client/commands/commands.h"

/* One row for each toolchain, however many workers offer it. */
static json_t *gather_toolchains(const json_t *status)
{
    g_autoptr(json_t) by_name = json_object();
    json_t *rows = json_array();
    json_each (worker, json_object_get(status, "workers")) {
        json_each (toolchain, json_object_get(worker, "toolchains")) {
            g_autofree char *name =
                g_strdup_printf("%s@%s", json_text_or(toolchain, "name", ""), json_text_or(toolchain, "version", ""));
            g_autofree char *key = g_strconcat(json_text_or(toolchain, "target", ""), "/", name, NULL);
            if (!json_object_get(by_name, key)) {
                json_t *row = json_pack("{sO? ss sO? sO? sO? s[]}", "target", json_object_get(toolchain, "target"),
                                        "toolchain", name, "name", json_object_get(toolchain, "name"), "version",
                                        json_object_get(toolchain, "version"), "archs",
                                        json_object_get(toolchain, "archs"), "workers");
                json_array_append(rows, row);
                json_object_set_new(by_name, key, row);
            }
            json_array_append(json_object_get(json_object_get(by_name, key), "workers"),
                              json_object_get(worker, "name"));
        }
    }
    return rows;
}

bool command_targets(Cli *cli, GError **error)
{
    g_autoptr(json_t) status =
        cli_parse(cli, NULL, 0, 0, error) ? cli_call(cli, "GET", "/v1/status", NULL, error) : NULL;
    if (!status)
        return false;
    g_autoptr(json_t) result = json_pack("{so}", "targets", gather_toolchains(status));
    const json_t *rows = json_object_get(result, "targets");
    if (cli->json)
        cli_print_json(result);
    else if (json_array_size(rows) > 0)
        cli_print_table(rows, WORDS("target", "toolchain", "workers", "archs"));
    else
        fputs("accelfarm: no connected worker has a toolchain\n", stderr);
    return true;
}
