#include "client/cli/cli.h"

#include "common/base/folders.h"
#include "common/base/program.h"

#include <string.h>

void cli_clear(Cli *cli)
{
    g_clear_pointer(&cli->api, api_free);
    g_clear_pointer(&cli->config, config_free);
    g_clear_pointer(&cli->memo, digest_memo_free);
    g_strfreev(cli->arguments);
}

bool cli_parse(Cli *cli, const GOptionEntry *entries, unsigned least, unsigned most, GError **error)
{
    g_autoptr(GArray) all = g_array_new(true, true, sizeof(GOptionEntry));
    for (const GOptionEntry *entry = entries; entry && entry->long_name; entry++)
        g_array_append_vals(all, entry, 1);
    g_array_append_vals(
        all, &(GOptionEntry){"json", 0, 0, G_OPTION_ARG_NONE, &cli->json, "Print the result as JSON", NULL}, 1);

    g_autofree char *name = g_strconcat("accelfarm ", cli->command->name, NULL);
    g_set_prgname(name);
    if (!program_parse_options(&cli->arguments, cli->command->usage, cli->command->summary, (GOptionEntry *)all->data,
                               error))
        return false;
    unsigned count = g_strv_length(cli->arguments) - 1;
    return (count >= least && count <= most) ||
           fail(error, FARM_ERROR_INVALID, "usage: %s %s", name, cli->command->usage);
}

GStrv cli_take_rest(Cli *cli)
{
    char **marker = cli->arguments;
    while (*marker && !g_str_equal(*marker, "--"))
        marker++;
    GStrv rest = *marker ? g_strdupv(marker + 1) : NULL;
    for (; *marker; marker++)
        g_clear_pointer(marker, g_free);
    return rest;
}

bool cli_connect(Cli *cli, GError **error)
{
    if (!cli->config)
        cli->config = config_find(error);
    if (cli->config && !cli->api)
        cli->api = api_new(cli->config, NULL);
    return cli->config;
}

DigestMemo *cli_memo(Cli *cli)
{
    g_autofree char *folder = folders_cache();
    if (!cli->memo)
        cli->memo = digest_memo_open(folder);
    return cli->memo;
}

json_t *cli_call(Cli *cli, const char *method, const char *target, const json_t *body, GError **error)
{
    return cli_connect(cli, error) ? api_json(cli->api, method, target, body, error) : NULL;
}

json_t *cli_identify(Cli *cli, GError **error)
{
    g_autoptr(json_t) self = cli_call(cli, "GET", "/v1/self", NULL, error);
    if (!self || g_strcmp0(json_text(self, "farm_key"), cli->config->farm_key.hex) == 0)
        return g_steal_pointer(&self);
    return fail_null(error, FARM_ERROR_FORBIDDEN,
                     "%s signs with another key than 'farm_key' in %s; ask its admin for a new client.json",
                     cli->config->url, cli->config->origin);
}

char *cli_route(const char *format, ...)
{
    GString *route = g_string_new(format);
    va_list subjects;
    va_start(subjects, format);
    while (strstr(route->str, "%s")) {
        const char *subject = va_arg(subjects, const char *);
        g_autofree char *encoded = g_uri_escape_string(subject ? subject : "", NULL, false);
        g_string_replace(route, "%s", encoded, 1);
    }
    va_end(subjects);
    return g_string_free(route, false);
}

int cli_status_for(const GError *error)
{
    switch (error_code(error)) {
    case FARM_ERROR_INVALID:
    case FARM_ERROR_TOO_LARGE:
        return EXIT_USAGE;
    case FARM_ERROR_CANCELLED:
        return EXIT_INTERRUPTED;
    default:
        return EXIT_FARM;
    }
}

void cli_print_json(const json_t *value)
{
    g_autofree char *text = json_pretty(value);
    fputs(text, stdout);
}

bool cli_report_json(const Cli *cli, const json_t *result)
{
    if (result && cli->json)
        cli_print_json(result);
    return !result || cli->json;
}

void cli_print_line(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *shown = text_printable(text);
    fprintf(stream, "%s\n", shown);
}

static char *cell_text(const json_t *value)
{
    if (!value || json_is_null(value))
        return g_strdup("-");
    if (json_is_boolean(value))
        return g_strdup(json_is_true(value) ? "yes" : "no");
    g_autoptr(GPtrArray) words = json_to_words(value);
    g_autofree char *text = json_is_array(value)    ? text_join(" ", text_list_words(words))
                            : json_is_string(value) ? json_to_bytes(value)
                                                    : json_canonical(value);
    return text_printable(text);
}

void cli_print_table(const json_t *rows, Words columns)
{
    size_t count = g_strv_length((char **)columns);
    g_autoptr(GPtrArray) cells = text_list_new();
    strv_each (column, columns)
        g_ptr_array_add(cells, g_ascii_strup(column, -1));
    json_each (row, rows)
        strv_each (column, columns)
            g_ptr_array_add(cells, cell_text(json_object_get(row, column)));

    g_autofree int *widths = g_new0(int, count);
    for (unsigned i = 0; i < cells->len; i++)
        widths[i % count] = MAX(widths[i % count], (int)g_utf8_strlen(cells->pdata[i], -1));
    for (unsigned i = 0; i < cells->len; i++) {
        if (i % count == count - 1)
            printf("%s\n", (const char *)cells->pdata[i]);
        else
            printf("%s%*s  ", (const char *)cells->pdata[i],
                   widths[i % count] - (int)g_utf8_strlen(cells->pdata[i], -1), "");
    }
}
