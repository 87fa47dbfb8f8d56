#include "client/commands/commands.h"

#include "client/commands/environment_toolchain.h"
#include "client/launcher/cuda_copy.h"
#include "client/launcher/programs.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/traits.h"

#include <errno.h>
#include <string.h>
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

/* It hands the launcher its toolchain, so that it needs no manifest in the folder that it is called from. */
static bool write_script(int folder, const char *tool, const char *program, const json_t *list, GError **error)
{
    g_autofree char *text = json_canonical(list);
    g_autoptr(GString) script = shim_script(text, NULL, WORDS(program, tool));
    g_autoptr(TempFile) file = temp_file_new(folder, 0777, error);
    return file && temp_file_write(file, script->str, script->len, error) &&
           temp_file_commit(file, folder, tool, error);
}

static bool is_free_or_shim(int folder, const char *tool)
{
    g_autofree char *target = fs_read_link(folder, tool, NULL);
    if (target && g_str_equal(path_name(target), "accelfarm"))
        return true;
    g_autoptr(GBytes) text = fs_read_file(folder, target ? target : tool, MIB, NULL);
    return text ? g_bytes_get_size(text) > 0 && g_str_has_prefix(g_bytes_get_data(text, NULL), SHIM_SCRIPT_START)
                : faccessat(folder, tool, F_OK, 0) < 0;
}

/* `own` is an environment's list of toolchains, or NULL. */
static bool make_shims(const char *path, Words tools, const json_t *own, GError **error)
{
    g_autofree char *program = fs_find_program("accelfarm", error);
    auto_fd int folder = program ? fs_make_folder(path, 0777, error) : -1;
    if (folder < 0)
        return false;
    strv_each (tool, tools)
        if (!is_free_or_shim(folder, tool))
            return fail(error, FARM_ERROR_INVALID,
                        "'%s' already holds a '%s' that is no shim; choose a folder of their own", path, tool);
    strv_each (tool, tools) {
        if (own && !write_script(folder, tool, program, own, error))
            return false;
        if (!own && ((unlinkat(folder, tool, 0) < 0 && errno != ENOENT) || symlinkat(program, folder, tool) < 0))
            return fail_errno(error, "cannot make the shim '%s/%s'", path, tool);
    }
    return true;
}

/* clangd looks for CUDA above the real place of the ptxas on PATH. Asking nvcc for its folder fetches the copy. */
static bool point_at_cuda_copy(const char *folder, Words tools, GError **error)
{
    g_autofree char *local = programs_find("nvcc"), *nvcc = path_join(folder, "nvcc"), *said = NULL;
    if (!text_is_among("nvcc", tools) || (local && !path_below(local, folder)))
        return true;
    int status;
    if (!g_spawn_sync(folder, (GStrv)WORDS(nvcc, "--dryrun", "-x", "cu", "-E", "/dev/null"), NULL,
                      G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &said, &status, error))
        return false;
    const char *line = strstr(said, CUDA_TOP_LINE);
    if (status != 0 || !line)
        return fail(error, FARM_ERROR_INVALID, "the farm's nvcc does not answer: %s", g_strchomp(said));
    line += strlen(CUDA_TOP_LINE);
    g_autofree char *ptxas = g_strdup_printf("%.*s/bin/ptxas", (int)strcspn(line, "\n"), line);
    g_autofree char *shim = path_join(folder, "ptxas");
    if (access(ptxas, X_OK) < 0 || !is_free_or_shim(AT_FDCWD, ptxas) || !is_free_or_shim(AT_FDCWD, shim))
        return true;
    unlink(shim);
    return symlink(ptxas, shim) == 0 || fail_errno(error, "cannot make the shim '%s'", shim);
}

bool command_shims(Cli *cli, GError **error)
{
    g_autofree char *entry = NULL;
    const GOptionEntry entries[] = {{"target", 't', 0, G_OPTION_ARG_FILENAME, &entry,
                                     "Only the programs of this target, or of this entry of the manifest's", "T"},
                                    {0}};
    g_autoptr(json_t) own = NULL;
    if (!cli_parse(cli, entries, 1, 1, error) || !environment_toolchain_find(cli, entry, &own, error))
        return false;
    g_autofree char *target = environment_toolchain_target(entry);
    g_autoptr(json_t) list = own ? json_incref(own) : cli_call(cli, "GET", "/v1/toolchains", NULL, error);
    g_autoptr(GPtrArray) tools = list ? list_tools(json_object_get(list, "toolchains"), target, error) : NULL;
    g_autofree char *folder = g_canonicalize_filename(cli->arguments[1], NULL);
    if (!tools || !make_shims(cli->arguments[1], text_list_words(tools), own, error) ||
        !point_at_cuda_copy(folder, text_list_words(tools), error))
        return false;
    g_autofree char *quoted = g_shell_quote(folder);
    g_autofree char *names = text_join("\n", text_list_words(tools));
    g_autoptr(json_t) result =
        json_pack("{so so}", "folder", json_from_bytes(folder), "shims", json_from_words(text_list_words(tools)));
    if (!cli_report_json(cli, result))
        puts(names);
    fprintf(stderr, "To use them: export PATH=%s:$PATH\n", quoted);
    return true;
}
