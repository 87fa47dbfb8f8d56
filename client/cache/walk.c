#include "client/cache/walk.h"

#include "client/cache/scratch.h"
#include "client/cli/cli.h"
#include "common/base/path.h"

#include <errno.h>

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

typedef struct {
    const Root *root;
    WalkVisit *visit;
    void *context;
} Walk;

static bool walk_item(const Walk *walk, int parent, const char *path, GError **error);

static bool walk_children(const Walk *walk, int folder, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = fs_list(folder, path, error);
    strv_each (name, names ? names->pdata : NULL) {
        g_autofree char *child = path_join(path, name);
        g_autoptr(GError) cause = NULL;
        if (walk_is_repository(child) || g_str_has_prefix(name, SCRATCH_PREFIX) ||
            walk_item(walk, folder, child, &cause))
            continue;
        if (!error_is(cause, FARM_ERROR_NOT_FOUND))
            return fail_with(error, &cause);
        cli_warn("leaving out '%s', which has vanished", child);
    }
    return names;
}

/* To find that something is no longer of the kind that it just was is to find that it has vanished. */
static bool fail_to_read(const char *path, GError **error)
{
    if (errno == EINVAL || errno == ENOTDIR || errno == ELOOP || errno == ESTALE)
        errno = ENOENT;
    return fail_errno(error, "cannot read '%s'", path);
}

static bool walk_item(const Walk *walk, int parent, const char *path, GError **error)
{
    Found found = {parent, path};
    const char *name = path_name(path);
    bool is_followed = root_follows(walk->root, path);
    if (!path_is_inside(path))
        return fail(error, FARM_ERROR_TOO_LARGE, "the path '%s' is too long or too deep", path);
    if (fstatat(parent, name, &found.status, is_followed ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return fail_to_read(path, error);
    if (!S_ISDIR(found.status.st_mode)) {
        g_autofree char *target = NULL;
        if (S_ISLNK(found.status.st_mode) && !(found.target = target = fs_read_link(parent, name, NULL)))
            return fail_to_read(path, error);
        return walk->visit(&found, walk->context, error);
    }
    auto_fd int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (is_followed ? 0 : O_NOFOLLOW));
    if (folder < 0)
        return fail_to_read(path, error);
    return walk->visit(&found, walk->context, error) && walk_children(walk, folder, path, error);
}

bool walk_below(const Root *root, const char *path, WalkVisit *visit, void *context, GError **error)
{
    Walk walk = {root, visit, context};
    auto_fd int folder = *path ? root_open_parent(root, path, false, error) : root_open_folder(root, path, error);
    return folder >= 0 && (*path ? walk_item : walk_children)(&walk, folder, path, error);
}
