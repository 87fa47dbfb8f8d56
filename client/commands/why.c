#include "client/commands/commands.h"

#include "client/build/job_changes.h"
#include "client/launcher/report.h"
#include "common/base/folders.h"
#include "common/base/path.h"

#include <stdio.h>

static void print_reasons(const char *heading, const json_t *reasons)
{
    g_autofree char *title = text_printable(heading);
    printf("%s:\n", title);
    json_each (reason, reasons) {
        g_autofree char *line = json_is_string(reason) ? text_printable(json_string_value(reason)) : NULL;
        printf("  %s\n", line ? line : "");
    }
}

static void explain_last_miss(const Cli *cli)
{
    g_autofree char *folder = folders_cache();
    g_autofree char *path = path_join(folder, REPORT_LAST_MISS);
    g_autoptr(json_t) miss = json_load_saved(path, NULL);
    g_autoptr(json_t) result = json_pack("{s[O*]}", "misses", miss);
    g_autofree char *heading = g_strdup_printf("%s in %s was not a hit at %s", json_text_or(miss, "name", ""),
                                               json_text_or(miss, "directory", ""), json_text_or(miss, "time", ""));
    if (cli->json)
        cli_print_json(result);
    else if (miss)
        print_reasons(heading, json_object_get(miss, "reasons"));
    else
        puts("No compile has missed on this machine yet. 'accelfarm why JOB' explains a job.");
}

static bool explain_job(Cli *cli, GError **error)
{
    g_autofree char *route = cli_route("/v1/jobs/%s", cli->arguments[1]);
    g_autoptr(json_t) job = cli_call(cli, "GET", route, NULL, error);
    g_autoptr(json_t) reasons = job ? job_changes(cli->api, job, error) : NULL;
    if (!reasons)
        return false;
    json_t *misses = json_object_get(job, "misses");
    const json_t *units = json_object_get(job, "units");
    if (cli->json) {
        g_autoptr(json_t) result = json_pack("{ss sO sO? so}", "job", cli->arguments[1], "reasons", reasons, "units",
                                             units, "misses", misses ? json_incref(misses) : json_array());
        cli_print_json(result);
        return true;
    }
    g_autofree char *heading =
        g_strdup_printf("job %s %s", cli->arguments[1], json_flag(job, "cached") ? "ran nothing" : "ran");
    print_reasons(heading, reasons);
    if (!json_flag(job, "cached"))
        printf("It compiled %" G_GINT64_FORMAT " units, and took %" G_GINT64_FORMAT " from the cache.\n",
               json_int(units, "compiled"), json_int(units, "cached"));
    json_each (miss, misses)
        print_reasons(json_text_or(miss, "name", ""), json_object_get(miss, "reasons"));
    return true;
}

bool command_why(Cli *cli, GError **error)
{
    if (!cli_parse(cli, NULL, 0, 1, error))
        return false;
    if (!cli->arguments[1])
        explain_last_miss(cli);
    return !cli->arguments[1] || explain_job(cli, error);
}
