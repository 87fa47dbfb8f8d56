/* The part of toolchain.h that is about this machine's hardware. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/layout.h"
#include "workers/toolchains/toolchain.h"

#include <glob.h>
#include <string.h>

/* Where distributions, NVIDIA's container runtime and WSL put a driver's files. */
#define DRIVER_PLACES                                                                                                  \
    "{/usr/lib/*-linux-gnu,/usr/lib64,/usr/lib,/usr/bin,/usr/local/nvidia/{lib64,bin},/usr/lib/wsl/lib}"

/* The paths that match any of the patterns, below `places`. */
static GPtrArray *find(const char *places, Words patterns)
{
    GPtrArray *paths = text_list_new();
    strv_each (pattern, patterns) {
        g_autofree char *whole = path_join(places, pattern);
        glob_t found = {0};
        glob(whole, GLOB_BRACE, NULL, &found);
        text_list_extend(paths, (Words)found.gl_pathv);
        globfree(&found);
    }
    return paths;
}

/* They must be of the kernel module's version, so no environment can bring them. */
static void show_driver(const Target *target, Sandbox *sandbox)
{
    g_autoptr(GPtrArray) files = find(DRIVER_PLACES, target->driver_files), shown = text_list_new();
    strv_each (file, files->pdata) {
        g_autofree char *real = fs_real_path(file), *place = path_join(LAYOUT_DRIVER, path_name(file));
        if (real && !text_is_among(place, text_list_words(shown)))
            sandbox_bind(sandbox, real, place, false);
        text_list_add_once(shown, place);
    }
}

void toolchain_show_devices(const Toolchain *toolchain, Sandbox *sandbox)
{
    const Target *target = toolchain->site->target;
    g_autoptr(GPtrArray) devices = find("", target->devices);
    strv_each (device, devices->pdata)
        sandbox_option(sandbox, WORDS("--dev-bind-try", device, device));
    if (target->device_choice && g_getenv(target->device_choice))
        sandbox_set_variable(sandbox, target->device_choice, g_getenv(target->device_choice));
    if (toolchain->site->system)
        show_driver(target, sandbox);
}

bool toolchain_finds_device(const Target *target)
{
    g_autofree char *cpus = NULL;
    if (target->cpu_flag)
        return g_file_get_contents("/proc/cpuinfo", &cpus, NULL, NULL) && strstr(cpus, target->cpu_flag);
    g_autoptr(GPtrArray) devices = find("", target->devices);
    return !target->devices || devices->len > 0;
}
