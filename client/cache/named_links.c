#include "client/cache/named_links.h"

#include "client/cache/warning.h"
#include "common/base/path.h"

static bool is_link(const char *folder, const char *path)
{
    g_autofree char *whole = path_join(folder, path);
    return *path && g_file_test(whole, G_FILE_TEST_IS_SYMLINK);
}

static char *resolve(const char *folder, const char *path)
{
    g_autofree char *whole = path_join(folder, path);
    return fs_real_path(whole);
}

static bool is_saved_anyway(const char *folder, const char *target, Words paths)
{
    strv_each (path, paths) {
        g_autofree char *real = is_link(folder, path) ? NULL : resolve(folder, path);
        if (real && path_below(target, real))
            return true;
    }
    return false;
}

void named_links_follow(Root *root, const char *folder, Words paths)
{
    strv_each (path, paths) {
        g_autofree char *above = g_path_get_dirname(path);
        root_follow(root, g_str_equal(above, ".") ? "" : above);
        if (!is_link(folder, path))
            continue;
        g_autofree char *target = resolve(folder, path);
        if (target && is_saved_anyway(folder, target, paths))
            continue;
        root_follow(root, path);
        if (root_follows(root, path))
            warning_print("'%s' is a link; saving the folder that it leads to, '%s'", path, target ? target : "");
        else
            warning_print("'%s' is a link, and is saved without what it leads to", path);
    }
}
