#include "client/commands/commands.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/traits.h"

#include <errno.h>
#include <unistd.h>

static GPtrArray *list_tools(const json_t *toolchains, const char *target, GError **error)
{
    g_autoptr(GPtrArray) tools = text_list_new();
    g_autoptr(GPtrArray) targets = text_list_new();
    json_each (toolchain, toolchains) {
        text_list_add_once(targets, json_text_or(toolchain, "target", ""));
        if (target && !g_str_equal(json_text_or(toolchain, "target", ""), target))
            continue;
        /* The farm chooses these names, and they are about to go on the user's PATH. */
        json_each_member (name, json_object_get(json_object_get(toolchain, "contents"), "tools"))
            if (text_check_name("a tool", name, NULL) && traits_knows(name))
                text_list_add_once(tools, name);
    }
    g_ptr_array_sort(tools, text_compare);
    if (tools->len > 0)
        return g_steal_pointer(&tools);
    g_autofree char *list = text_join(", ", text_list_words(targets));
    return fail_null(error, FARM_ERROR_NO_TOOLCHAIN, "no worker offers %s; this farm has: %s",
                     target ? target : "a toolchain", *list ? list : "no workers");
}

static bool make_shims(const char *path, Words tools, GError **error)
{
    g_autofree char *program = fs_find_program("accelfarm", error);
    auto_fd int folder = program ? fs_make_folder(path, 0777, error) : -1;
    if (folder < 0)
        return false;
    strv_each (tool, tools) {
        g_autofree char *target = fs_read_link(folder, tool, NULL);
        if (target ? !g_str_equal(path_name(target), "accelfarm") : faccessat(folder, tool, F_OK, 0) == 0)
            return fail(error, FARM_ERROR_INVALID,
                        "'%s' already holds a '%s' that is no shim; choose a folder of their own", path, tool);
    }
    strv_each (tool, tools)
        if ((unlinkat(folder, tool, 0) < 0 && errno != ENOENT) || symlinkat(program, folder, tool) < 0)
            return fail_errno(error, "cannot make the shim '%s/%s'", path, tool);
    return true;
}

bool command_shims(Cli *cli, GError **error)
{
    g_autofree char *target = NULL;
    const GOptionEntry entries[] = {
        {"target", 't', 0, G_OPTION_ARG_FILENAME, &target, "Only this target's programs", "T"}, {0}};
    g_autoptr(json_t) list =
        cli_parse(cli, entries, 1, 1, error) ? cli_call(cli, "GET", "/v1/toolchains", NULL, error) : NULL;
    g_autoptr(GPtrArray) tools = list ? list_tools(json_object_get(list, "toolchains"), target, error) : NULL;
    if (!tools || !make_shims(cli->arguments[1], text_list_words(tools), error))
        return false;
    g_autofree char *folder = g_canonicalize_filename(cli->arguments[1], NULL);
    g_autofree char *quoted = g_shell_quote(folder);
    g_autofree char *names = text_join("\n", text_list_words(tools));
    g_autoptr(json_t) result =
        json_pack("{so so}", "folder", json_from_bytes(folder), "shims", json_from_words(text_list_words(tools)));
    if (!cli_report_json(cli, result))
        puts(names);
    fprintf(stderr, "To use them: export PATH=%s:$PATH\n", quoted);
    return true;
}
