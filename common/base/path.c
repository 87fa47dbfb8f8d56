#include "common/base/path.h"

#include "common/base/bounds.h"
#include "common/base/text.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

static bool is_name(const char *name, size_t length)
{
    return length > 0 && length <= NAME_MAX && (length > 2 || strspn(name, ".") < length);
}

bool path_is_name(const char *name)
{
    return !strchr(name, '/') && is_name(name, strlen(name));
}

bool path_is_inside(const char *path)
{
    if (!path || strlen(path) > MAX_PATH_LENGTH)
        return false;
    for (int depth = 0; depth < MAX_TREE_DEPTH; depth++) {
        size_t length = strcspn(path, "/");
        if (!is_name(path, length))
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
    return false;
}

bool path_link_is_inside(const char *path, const char *target)
{
    if (!*target || *target == '/' || strlen(target) > MAX_PATH_LENGTH)
        return false;
    int depth = 0;
    for (const char *c = path; *c; c++)
        depth += *c == '/';

    /* After a name, which may itself be a link, ".." could lead anywhere. */
    bool descended = false;
    g_auto(GStrv) parts = g_strsplit(target, "/", -1);
    strv_each (part, parts) {
        if (!g_str_equal(part, ".."))
            descended |= path_is_name(part);
        else if (descended || --depth < 0)
            return false;
    }
    return true;
}

const char *path_below(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    if (strncmp(path, folder, length) != 0)
        return NULL;
    if (length == 0 || !path[length] || folder[length - 1] == '/')
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}

bool path_any_holds(const char *const *folders, const char *path)
{
    strv_each (folder, folders)
        if (path_below(path, folder))
            return true;
    return false;
}

char *path_join(const char *folder, const char *name)
{
    return g_strconcat(folder, *folder && *name && !g_str_has_suffix(folder, "/") ? "/" : "", name, NULL);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_extension(const char *path)
{
    const char *name = path_name(path), *dot = strrchr(name, '.');
    return dot && dot != name ? dot : name + strlen(name);
}

char *path_strip_extension(const char *path)
{
    return g_strndup(path, (size_t)(path_extension(path) - path));
}

/* `reached[n]` says that the pattern so far matches the first n names. Returns the same after one more `part`. */
static void match_part(const char *part, char **names, bool *reached, size_t count)
{
    if (g_str_equal(part, "**")) {
        for (size_t n = 0; n < count; n++)
            reached[n + 1] |= reached[n] && names[n][0] != '.';
        return;
    }
    for (size_t n = count; n > 0; n--)
        reached[n] =
            reached[n - 1] && (g_str_equal(part, names[n - 1]) || fnmatch(part, names[n - 1], FNM_PERIOD) == 0);
    reached[0] = false;
}

bool path_matches(const char *pattern, const char *path)
{
    g_auto(GStrv) parts = g_strsplit(pattern, "/", -1);
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    size_t count = g_strv_length(names);
    g_autofree bool *reached = g_new0(bool, count + 1);
    reached[0] = true;
    strv_each (part, parts)
        if (*part && !g_str_equal(part, "."))
            match_part(part, names, reached, count);
    return memchr(reached, true, count + 1);
}
