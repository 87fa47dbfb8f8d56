#include "workers/environments/lent.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <string.h>

static bool copy_into(int root, const char *folder, const char *name, const char *source, GError **error)
{
    g_autofree char *path = path_join(folder, name);
    auto_fd int parent = fs_open_parent_inside(root, path, true, error);
    if (parent < 0)
        return false;
    auto_fd int from = open(source, O_RDONLY | O_CLOEXEC);
    auto_fd int to = from < 0 ? -1 : openat(parent, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    if (to < 0)
        return fail_errno(error, "cannot copy '%s'", source);
    bool copied = fs_copy(from, to, source, error);
    fs_close_program(&to);
    return copied;
}

/* With that variable, the loader prints "NAME => PATH (ADDRESS)" for each library, and itself without a name. */
static bool copy_libraries(int root, const char *program, GError **error)
{
    g_autofree char *listing = NULL;
    g_auto(GStrv) variables = g_environ_setenv(g_get_environ(), "LD_TRACE_LOADED_OBJECTS", "1", true);
    if (!g_spawn_sync(NULL, (char **)WORDS(program), variables, 0, NULL, NULL, &listing, NULL, NULL, error))
        return false;
    g_autoptr(GRegex) line = g_regex_new("^\\s*(?:(\\S+) => )?(/.*) \\(0x", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(line, listing, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1), *path = g_match_info_fetch(match, 2);
        if (!copy_into(root, "lib", path_is_name(name) ? name : "loader", path, error))
            return false;
    }
    return true;
}

bool lent_prepare(const char *folder, const char *launcher, GError **error)
{
    g_autofree char *entry = fs_find_program("accelfarm-entry", error);
    auto_fd int root = entry ? fs_make_folder(folder, 0755, error) : -1;
    strv_each (name, root < 0 ? NULL : WORDS("accelfarm", "bash", "ninja")) {
        g_autofree char *program = g_str_equal(name, "accelfarm") ? g_strdup(launcher) : g_find_program_in_path(name);
        if (program && !(copy_into(root, "bin", name, entry, error) &&
                         copy_into(root, "programs", name, program, error) && copy_libraries(root, program, error)))
            return false;
    }
    return root >= 0;
}
