#include "common/project/artifact.h"

#include "common/base/bounds.h"
#include "common/base/path.h"

#include <string.h>

/* clang-format off */
const Shape compile_command_shape = SHAPE(CompileCommand, "a compile command",
    MEMBER(CompileCommand, directory, AS_TEXT, REQUIRED),
    MEMBER(CompileCommand, file, AS_TEXT, REQUIRED),
    MEMBER(CompileCommand, arguments, AS_WORDS, REQUIRED));

const Shape compile_commands_shape = SHAPE(CompileCommands, "a job's compile commands",
    MEMBER(CompileCommands, build, AS_TEXT),
    MEMBER(CompileCommands, commands, AS_LIST, .shape = &compile_command_shape),
    MEMBER(CompileCommands, headers, AS_MAP));
/* clang-format on */

static bool check_artifact(const json_t *artifact, const char *path, GError **error)
{
    Digest digest;
    g_autofree char *target = json_to_bytes(json_object_get(artifact, "link"));
    if (!path_is_inside(path))
        return fail(error, FARM_ERROR_INVALID, "the artifact '%s' would lie outside the output folder",
                    path ? path : "");
    if (target && !path_link_is_inside(path, target))
        return fail(error, FARM_ERROR_INVALID, "the artifact '%s' is a link to '%s', outside the output folder", path,
                    target);
    if (!json_is_integer(json_object_get(artifact, "size")) || json_int(artifact, "size") < 0)
        return fail(error, FARM_ERROR_INVALID, "the artifact '%s' has no size", path);
    return json_digest(artifact, "sha256", &digest, error);
}

/* With a file or link in place of one of its folders, an artifact could be written somewhere else. */
static bool check_folders(GTree *paths, const char *path, GError **error)
{
    g_autofree char *folder = g_strdup(path);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (g_tree_lookup(paths, folder))
            return fail(error, FARM_ERROR_INVALID, "the artifact '%s' lies below the artifact '%s'", path, folder);
    }
    return true;
}

bool artifacts_check(const json_t *artifacts, GError **error)
{
    if (!json_is_array(artifacts) || json_array_size(artifacts) > MAX_ARTIFACTS)
        return fail(error, FARM_ERROR_INVALID, "a job's artifacts must be a list of at most %d files", MAX_ARTIFACTS);
    g_autoptr(GPtrArray) paths = text_list_new();
    g_autoptr(GTree) seen = g_tree_new((GCompareFunc)strcmp);
    json_each (artifact, artifacts) {
        char *path = json_to_bytes(json_object_get(artifact, "path"));
        g_ptr_array_add(paths, path);
        if (!check_artifact(artifact, path, error))
            return false;
        if (g_tree_lookup(seen, path))
            return fail(error, FARM_ERROR_INVALID, "two artifacts are both named '%s'", path);
        g_tree_insert(seen, path, path);
    }
    strv_each (path, paths->pdata)
        if (!check_folders(seen, path, error))
            return false;
    return true;
}

GPtrArray *artifacts_digests(const json_t *artifacts)
{
    GPtrArray *digests = g_ptr_array_new_null_terminated(1, NULL, true);
    json_each (artifact, artifacts)
        if (!json_text(artifact, "link"))
            g_ptr_array_add(digests, (char *)json_text(artifact, "sha256"));
    return digests;
}

bool artifact_is_base_library(const char *name)
{
    strv_each (start, WORDS("ld-linux", "ld64.so", "libc.so", "libdl.so", "libm.so", "libmvec.so", "libpthread.so",
                            "libresolv.so", "librt.so", "libutil.so", "libgcc_s.so", "libstdc++.so"))
        if (g_str_has_prefix(name, start))
            return true;
    return false;
}
