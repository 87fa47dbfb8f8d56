#include "client/commands/commands.h"

#include "client/cache/restore.h"
#include "client/cache/save.h"
#include "client/cache/walk.h"
#include "common/base/program.h"
#include "common/content/cache_key.h"

/* Long enough for a restart, and short enough for a pipeline to go on without a farm that is down for good. */
#define FIRST_PATIENCE_SECONDS 15

static bool connect_cache(Cli *cli, GError **error)
{
    cli->config = config_find_for_cache(true, error);
    return cli->config && cli_connect(cli, error);
}

/* The caller owns the list. */
static GPtrArray *read_paths(const char *folder, char **arguments, GError **error)
{
    g_autoptr(GPtrArray) paths = text_list_new();
    strv_each (given, arguments) {
        char *path = walk_relative(folder, given, error);
        if (!path)
            return NULL;
        g_ptr_array_add(paths, path);
    }
    return g_steal_pointer(&paths);
}

/* Makes ready to move the entry that the first argument names. The caller owns the result. */
static Root *begin_transfer(Cli *cli, const char *folder, bool create, GError **error)
{
    if (!cache_key_check(cli->arguments[1], error) || !connect_cache(cli, error))
        return NULL;
    api_set_patience(cli->api, FIRST_PATIENCE_SECONDS);
    int fd = create ? fs_make_folder(folder, 0777, error) : fs_open_folder(AT_FDCWD, folder, error);
    return fd < 0 ? NULL : root_new(fd);
}

static char *size_text(const json_t *object, const char *key)
{
    return g_format_size_full((uint64_t)json_int(object, key), G_FORMAT_SIZE_IEC_UNITS);
}

static void print_report(const json_t *report, const char *verb, const char *moved)
{
    g_autofree char *size = size_text(report, "size");
    g_autofree char *wire = size_text(report, moved);
    cli_print_line(stdout, "%s '%s' (scope %s): %" G_GINT64_FORMAT " files, %s; %s %s", verb, json_text(report, "key"),
                   json_text(report, "scope"), json_int(report, "files"), size, moved, wire);
}

bool command_cache_save(Cli *cli, GError **error)
{
    g_autofree char *given = NULL;
    const GOptionEntry entries[] = {FOLDER_OPTION(&given), {0}};
    if (!cli_parse(cli, entries, 2, UINT_MAX, error))
        return false;
    const char *folder = given ? given : ".";
    g_autoptr(GPtrArray) paths = read_paths(folder, cli->arguments + 2, error);
    g_autoptr(Root) root = paths ? begin_transfer(cli, folder, false, error) : NULL;
    if (!root)
        return false;
    root_follow_named(root, folder, text_list_words(paths));
    g_autoptr(json_t) report =
        save_entry(cli->config, cli->api, cli_memo(cli), cli->arguments[1], root, text_list_words(paths), error);
    if (!cli_report_json(cli, report))
        print_report(report, "saved", "uploaded");
    return report;
}

bool command_cache_restore(Cli *cli, GError **error)
{
    g_autofree char *given = NULL;
    g_auto(GStrv) fallbacks = NULL;
    g_auto(GStrv) followed = NULL;
    const GOptionEntry entries[] = {
        {"fallback", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &fallbacks,
         "Otherwise take the newest entry whose key starts with this; may repeat", "PREFIX"},
        {"follow", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &followed,
         "Restore into the folder that this link leads to, wherever that is; may repeat", "LINK"},
        FOLDER_OPTION(&given),
        {0},
    };
    if (!cli_parse(cli, entries, 1, UINT_MAX, error))
        return false;
    strv_each (prefix, fallbacks)
        if (!cache_key_check(prefix, error))
            return false;
    const char *folder = given ? given : ".";
    g_autoptr(GPtrArray) paths = read_paths(folder, cli->arguments + 2, error);
    g_autoptr(GPtrArray) links = paths ? read_paths(folder, followed, error) : NULL;
    g_autoptr(Root) root = links ? begin_transfer(cli, folder, true, error) : NULL;
    if (!root)
        return false;
    strv_each (link, links->pdata)
        root_follow(root, link);
    g_autoptr(json_t) report = restore_entry(
        cli->api, cli_memo(cli), &(Wish){cli->arguments[1], (Words)fallbacks, root, text_list_words(paths)}, error);
    cli->status = json_flag(report, "hit") ? 0 : EXIT_MISS;
    if (cli_report_json(cli, report))
        return report;
    if (cli->status == EXIT_MISS)
        cli_warn("the cache has nothing for '%s'", cli->arguments[1]);
    else
        print_report(report, "restored", "downloaded");
    return true;
}

bool command_cache_list(Cli *cli, GError **error)
{
    g_autofree char *given_limit = NULL;
    const GOptionEntry entries[] = {
        {"limit", 0, 0, G_OPTION_ARG_FILENAME, &given_limit, "How many to list, newest first (default: 1000)", "N"},
        {0}};
    int limit = 1000;
    if (!cli_parse(cli, entries, 0, 1, error) ||
        !program_parse_number("--limit", given_limit, 1, 100000, &limit, error) || !connect_cache(cli, error))
        return false;
    g_autofree char *path = cli_route("/v1/cache/entries?prefix=%s", cli->arguments[1]);
    g_autofree char *route = g_strdup_printf("%s&limit=%d", path, limit);
    g_autoptr(json_t) result = cli_call(cli, "GET", route, NULL, error);
    if (cli_report_json(cli, result))
        return result;
    json_each (entry, json_object_get(result, "entries")) {
        g_autofree char *size = size_text(entry, "size");
        json_object_set_new(entry, "size", json_string(size));
    }
    cli_print_table(json_object_get(result, "entries"), WORDS("key", "scope", "saved", "saved_by", "size"));
    return true;
}

bool command_cache_delete(Cli *cli, GError **error)
{
    g_autofree char *scope = NULL;
    const GOptionEntry entries[] = {
        {"scope", 0, 0, G_OPTION_ARG_STRING, &scope, "For admins: the entry's scope (default: yours)", "SCOPE"}, {0}};
    if (!cli_parse(cli, entries, 1, 1, error) || !cache_key_check(cli->arguments[1], error) ||
        !connect_cache(cli, error))
        return false;
    g_autofree char *route = cli_route("/v1/cache/entries?key=%s&scope=%s", cli->arguments[1], scope);
    g_autoptr(json_t) entry = cli_call(cli, "DELETE", route, NULL, error);
    if (!cli_report_json(cli, entry))
        printf("the entry '%s' is deleted\n", cli->arguments[1]);
    return entry;
}
