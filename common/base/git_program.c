#include "common/base/git_program.h"

#include "common/base/bounds.h"
#include "common/base/child.h"

#include <string.h>

#define MAX_OUTPUT (2 * GIB)

GBytes *git_program_run(const GitProgram *git, Words arguments, const char *input, GError **error)
{
    g_autoptr(GPtrArray) argv = text_list_new();
    /* With fsmonitor off, git runs nothing that a repository names. */
    text_list_extend(argv, WORDS("git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "-C", git->folder));
    text_list_extend(argv, arguments);
    Child child = {text_list_words(argv), git->environment, input, MAX_OUTPUT, git->deadline, git->cancel};
    g_autofree char *complaint = NULL;
    g_autoptr(GBytes) output = child_run(&child, &complaint, error);
    return complaint ? fail_null(error, FARM_ERROR_SOURCE, "%s",
                                 complaint + (g_str_has_prefix(complaint, "fatal: ") ? strlen("fatal: ") : 0))
                     : g_steal_pointer(&output);
}

char *git_program_text(const GitProgram *git, Words arguments, GError **error)
{
    g_autoptr(GBytes) output = git_program_run(git, arguments, NULL, error);
    if (!output)
        return NULL;
    size_t size;
    const char *text = g_bytes_get_data(output, &size);
    return g_strchomp(g_strndup(size ? text : "", size));
}
