#include "client/launcher/cuda_copy.h"

#include "common/base/fs.h"
#include "common/base/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Runs on the farm, with the toolkit's folder as $1. */
extern const char script_cuda_copy[];

GString *shim_script(const char *list, const char *choice, Words command)
{
    g_autofree char *quoted = g_shell_quote(list), *chosen = choice ? g_shell_quote(choice) : NULL;
    GString *text = g_string_append(g_string_new(SHIM_SCRIPT_START), quoted);
    if (chosen)
        g_string_append_printf(text, " ACCELFARM_TOOLCHAIN=%s", chosen);
    text_append_words(g_string_append(text, " exec"), command);
    return g_string_append(text, " \"$@\"\n");
}

static bool write_shim(const char *folder, const char *tool, Words command, GError **error)
{
    const char *given = g_getenv(ENVIRONMENT_TOOLCHAINS);
    g_autoptr(GString) text = shim_script(given ? given : "", g_getenv("ACCELFARM_TOOLCHAIN"), command);
    g_autofree char *path = g_build_filename(folder, "bin", tool, NULL);
    return g_file_set_contents_full(path, text->str, -1, G_FILE_SET_CONTENTS_NONE, 0777, error);
}

static bool fill(const Launch *launch, const char *work, const char *top, GError **error)
{
    const UnitToolchain *toolchain = &launch->toolchain->is;
    g_autofree char *self = fs_real_path("/proc/self/exe"), *said = NULL, *copy = path_join(work, "copy");
    g_autofree char *choice = g_strjoin("@", toolchain->name, toolchain->version, NULL);
    g_setenv("ACCELFARM_TOOLCHAIN", choice, true);
    /* It would keep everything a second time. */
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "ACCELFARM_LOCAL_CACHE", "off", true);
    int status;
    Words argv = WORDS(self, "run", "--target", toolchain->target, "--", "sh", "-ec", script_cuda_copy, "sh", top);
    if (!g_spawn_sync(work, (GStrv)argv, environment, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &said, &status,
                      error))
        return false;
    if (status != 0)
        return fail(error, FARM_ERROR_INVALID, "cannot copy the CUDA headers and libraries from the farm: %s",
                    g_strchomp(said));
    return write_shim(copy, "nvcc", WORDS(self, "nvcc"), error) &&
           write_shim(copy, "ptxas", WORDS(self, "run", "--target", toolchain->target, "--", "ptxas"), error);
}

/* Another launcher may be first to finish. */
static bool fetch(const Launch *launch, const char *place, const char *top, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(place), *work = g_strconcat(place, ".XXXXXX", NULL);
    if (g_mkdir_with_parents(parent, 0700) < 0 || !g_mkdtemp(work))
        return fail_errno(error, "cannot create '%s'", place);
    g_autofree char *copy = path_join(work, "copy");
    bool made = fill(launch, work, top, error) &&
                (rename(copy, place) == 0 || errno == ENOTEMPTY || fail_errno(error, "cannot create '%s'", place));
    fs_remove(AT_FDCWD, work, NULL);
    return made;
}

bool cuda_copy_substitute(const Launch *launch, GString *messages, GError **error)
{
    const char *line = launch->invocation->mode == &mode_farm_compiler ? strstr(messages->str, CUDA_TOP_LINE) : NULL;
    line = line ? line + strlen(CUDA_TOP_LINE) : NULL;
    g_autofree char *top = line ? g_strndup(line, strcspn(line, "\n")) : NULL;
    if (!top || *top != '/' || access(top, F_OK) == 0)
        return true;
    const FarmToolchain *toolchain = launch->toolchain;
    g_autofree char *name = g_strconcat(toolchain->is.identity, toolchain->environment, NULL);
    /* Commands will name it, and nothing in the cache folder may travel. */
    g_autofree char *place = g_strdup_printf("%s-cuda/%.16s", launch->notes, digest_of(name, strlen(name)).hex);
    if (access(place, F_OK) < 0 && !fetch(launch, place, top, error))
        return false;
    g_string_replace(messages, top, place, 0);
    return true;
}
