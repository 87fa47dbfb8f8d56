#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/layout.h"
#include "workers/environments/assembly.h"

#include <string.h>

#define CONDA_BIN ENVIRONMENT_CONDA "/bin"
/* As in x86_64-conda-linux-gnu-gcc. */
#define VENDOR "-conda-linux-gnu"

static bool link_if_missing(RootWriter *writer, const char *path, const char *target, GError **error)
{
    return root_has(writer->fd, path) || root_link(writer, path, target, error);
}

/* Builds and probes know compilers as gcc and s390x-linux-gnu-gcc. */
static bool add_usual_names(RootWriter *writer, const char *machine, GError **error)
{
    auto_fd int folder = fs_open_in_root(writer->fd, CONDA_BIN, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : fs_list(folder, CONDA_BIN, NULL);
    list_each (const char, name, names) {
        const char *vendor = strstr(name, VENDOR "-");
        if (!vendor)
            continue;
        g_autofree char *cpu = g_strndup(name, (size_t)(vendor - name));
        const char *tool = vendor + strlen(VENDOR "-");
        g_autofree char *plain = g_strconcat(CONDA_BIN "/", tool, NULL);
        g_autofree char *prefixed = g_strconcat(CONDA_BIN "/", cpu, "-linux-gnu-", tool, NULL);
        if (!link_if_missing(writer, prefixed + 1, name, error) ||
            (g_str_equal(cpu, machine) && path_is_name(tool) && !link_if_missing(writer, plain + 1, name, error)))
            return false;
    }
    return true;
}

/* The packages' sysroot has glibc and its loader. */
static bool add_system(RootWriter *writer, const char *machine, GError **error)
{
    g_autofree char *sysroot = g_strconcat(ENVIRONMENT_CONDA "/", machine, VENDOR "/sysroot", NULL);
    g_autofree char *libraries = path_join(sysroot, "lib64"), *ldd = path_join(sysroot, "usr/bin/ldd");
    const char *const links[][2] = {{"bin", CONDA_BIN},
                                    {"usr/bin", CONDA_BIN},
                                    {"lib", libraries},
                                    {"lib64", libraries},
                                    {"usr/lib64", libraries},
                                    {ENVIRONMENT_CONDA_INSIDE "/bin/ldd", ldd},
                                    {ENVIRONMENT_CONDA_INSIDE "/bin/sh", "bash"},
                                    {ENVIRONMENT_CONDA_INSIDE "/bin/awk", "gawk"}};
    if (!root_has(writer->fd, libraries))
        return fail(error, FARM_ERROR_INVALID,
                    "an environment without an image needs the package sysroot_linux-64 or its kin");
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
        if (!link_if_missing(writer, links[i][0], links[i][1], error))
            return false;
    return true;
}

/* bubblewrap cannot make a link or a place to mount on in a read-only root. */
static bool add_settings(RootWriter *writer, GError **error)
{
    const char *const links[][2] = {LAYOUT_ETC_LINKS};
    auto_fd int etc = fs_open_in_root(writer->fd, "etc", O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (etc < 0 && !root_make_folder(writer, "etc", error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
        if (!root_link(writer, links[i][1] + 1, links[i][0], error))
            return false;
    strv_each (path, WORDS("etc/passwd", "etc/group", "etc/hosts"))
        if (!root_write(writer, path, "", 0, 0644, error))
            return false;
    /* A unit gets its caller's. */
    return fs_remove(writer->fd, "etc/localtime", error);
}

bool skeleton_add(RootWriter *writer, const Environment *environment, GError **error)
{
    return add_usual_names(writer, environment->machine, error) &&
           (environment->image || add_system(writer, environment->machine, error)) && add_settings(writer, error) &&
           link_if_missing(writer, "bin/bash", LAYOUT_LENT "/bin/bash", error) &&
           link_if_missing(writer, "bin/sh", "bash", error);
}
