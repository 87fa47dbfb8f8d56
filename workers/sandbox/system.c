#include "workers/sandbox/system.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/observation.h"
#include "common/project/layout.h"

void system_survey(System *system)
{
    auto_fd int fd = fs_open_folder(AT_FDCWD, system->top, NULL);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : fs_list(fd, system->top, NULL);
    g_ptr_array_set_size(system->shown, 0);
    list_each (const char, name, names) {
        struct stat status;
        g_autofree char *path = path_join("/", name);
        g_autofree char *inside = path_join(system->top, name);
        if (fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            text_is_among(path, WORDS("/proc", "/dev", "/sys", "/tmp", "/run", LAYOUT_ROOT, UNIT_TMP)))
            continue;
        /* Each takes a mount, and most images have a dozen that are empty. */
        g_autoptr(GDir) folder = S_ISDIR(status.st_mode) ? g_dir_open(inside, 0, NULL) : NULL;
        if (!folder || g_dir_read_name(folder))
            g_ptr_array_add(system->shown, g_steal_pointer(&path));
    }
}

void system_free(System *system)
{
    g_free(system->digest);
    g_free(system->top);
    g_free(system->lent);
    g_ptr_array_unref(system->variables);
    g_ptr_array_unref(system->shown);
    g_free(system);
}

char *system_path(const System *system, const char *path)
{
    return g_strconcat(system ? system->top : "", path, NULL);
}

char *system_real_path(const System *system, const char *path)
{
    return system ? fs_real_path_in(system->top, path) : fs_real_path(path);
}
