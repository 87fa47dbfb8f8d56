#include "client/launcher/names.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <string.h>

static void name_free(void *data)
{
    Name *name = data;
    g_free(name->spelled);
    g_free(name->physical);
    g_free(name);
}

/* A tool may make the folders on the way to its output. */
static char *find_physical(const char *path, int missing)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *real = fs_real_path(folder);
    real = real || missing == 0 ? real : find_physical(folder, missing - 1);
    g_autofree char *joined = real ? path_join(real, path_name(path)) : NULL;
    return joined ? g_canonicalize_filename(joined, NULL) : NULL;
}

static void add_path(GPtrArray *names, const char *directory, const Argument *argument, const char *text)
{
    bool is_output = argument->means & MEANS_ANY_OUTPUT;
    g_autofree char *spelled = *text == '/' ? g_strdup(text) : path_join(directory, text);
    struct stat status = {0};
    bool exists = stat(spelled, &status) == 0;
    /* A tool may replace an output that is a link, or write through it, so both are named. */
    bool whole = exists && (!is_output || S_ISDIR(status.st_mode));
    char *physical = whole ? fs_real_path(spelled) : find_physical(spelled, is_output ? MAX_TREE_DEPTH : 0);
    if (!physical)
        return;
    Name name = {argument->means, argument->is_operand,
                 is_output,       g_steal_pointer(&spelled),
                 physical,        exists ? status.st_mode & S_IFMT : 0};
    g_ptr_array_add(names, g_memdup2(&name, sizeof name));
    bool is_link = exists && !whole && !path_below(text, "/dev") && g_file_test(physical, G_FILE_TEST_IS_SYMLINK);
    g_autofree char *target = is_link ? fs_real_path(physical) : NULL;
    if (target)
        add_path(names, directory, argument, target);
}

GPtrArray *names_find(const Invocation *invocation)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(name_free);
    list_each (const Argument, argument, invocation->line->arguments) {
        const char *text = argument->text;
        if (!(argument->means & MEANS_TEXT) && *text && *text != '-' && strlen(text) <= MAX_PATH_LENGTH)
            add_path(names, invocation->directory, argument, text);
    }
    return names;
}
