#include "client/cache/walk.h"

#include "common/path.h"
#include "common/text.h"

char *walk_relative(const char *folder, const char *given, GError **error)
{
    g_autofree char *base = g_canonicalize_filename(folder, NULL);
    g_autofree char *whole = g_canonicalize_filename(given, base);
    const char *path = *given ? path_below(whole, base) : NULL;
    if (!path)
        fail(error, FARM_ERROR_INVALID, "'%s' is not below '%s'; name a folder that holds it with --dir", given, base);
    else if (walk_is_repository(path))
        fail(error, FARM_ERROR_INVALID, "'%s' is part of the repository, which the cache does not hold", given);
    else
        return g_strdup(path);
    return NULL;
}

bool walk_is_repository(const char *path)
{
    return g_ascii_strncasecmp(path, ".git", 4) == 0 && (!path[4] || path[4] == '/');
}

static bool walk_item(int parent, const char *path, WalkVisit *visit, void *context, GError **error);

static bool walk_children(int folder, const char *path, WalkVisit *visit, void *context, GError **error)
{
    g_autoptr(GPtrArray) names = fs_list(folder, path, error);
    strv_each (name, names ? names->pdata : NULL) {
        g_autofree char *child = path_join(path, name);
        if (!walk_is_repository(child) && !walk_item(folder, child, visit, context, error))
            return false;
    }
    return names;
}

static bool walk_item(int parent, const char *path, WalkVisit *visit, void *context, GError **error)
{
    Found found = {parent, path};
    if (!path_is_inside(path))
        return fail(error, FARM_ERROR_TOO_LARGE, "the path '%s' is too long or too deep", path);
    if (fstatat(parent, path_name(path), &found.status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot read '%s'", path);
    if (!visit(&found, context, error))
        return false;
    if (!S_ISDIR(found.status.st_mode))
        return true;
    auto_fd int folder = openat(parent, path_name(path), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder < 0 ? fail_errno(error, "cannot list '%s'", path)
                      : walk_children(folder, path, visit, context, error);
}

bool walk_below(int root, const char *path, WalkVisit *visit, void *context, GError **error)
{
    if (!*path)
        return walk_children(root, path, visit, context, error);
    auto_fd int parent = fs_open_parent_inside(root, path, false, error);
    return parent >= 0 && walk_item(parent, path, visit, context, error);
}
