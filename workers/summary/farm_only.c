#include "workers/summary/farm_only.h"

#include "common/base/path.h"
#include "common/project/artifact.h"

/* A distribution's toolchain keeps its libraries among the system's. */
static void add_unless_system(const System *system, GPtrArray *folders, const char *root, const char *below)
{
    g_autofree char *folder = path_join(root, below);
    g_autofree char *real = system_real_path(system, folder);
    if (real &&
        !g_regex_match_simple("^(/usr)?(/lib|/lib64|/lib/[^/]*-linux-[^/]*|/[^/]*-linux-[^/]*/lib(64)?)$", real, 0, 0))
        text_list_add_once(folders, real);
}

static GPtrArray *own_folders(const Toolchain *toolchain)
{
    GPtrArray *folders = text_list_new();
    g_autoptr(GPtrArray) roots = text_list_of(WORDS(toolchain->site->folder));
    text_list_extend(roots, text_list_words(toolchain->site->prefixes));
    const char *triple = toolchain->triple ? toolchain->triple : "";
    g_autofree char *multiarch = path_join("lib", triple), *cross = path_join(triple, "lib");
    g_autofree char *cross64 = path_join(triple, "lib64");
    strv_each (root, roots->pdata)
        strv_each (below, WORDS("lib", "lib64", multiarch, cross, cross64))
            add_unless_system(toolchain->site->system, folders, root, below);
    strv_each (folder, toolchain->runtime)
        add_unless_system(toolchain->site->system, folders, folder, "");
    return folders;
}

/* A library with no name of its own is needed by the path that the linker was given. */
static bool comes_from(const System *system, Words folders, const char *library)
{
    strv_each (folder, path_is_name(library) ? folders : NULL) {
        g_autofree char *path = path_join(folder, library), *real = system_real_path(system, path);
        if (real)
            return true;
    }
    return *library == '/' && path_any_holds(folders, library);
}

void farm_only_add(const Toolchain *toolchain, const json_t *artifacts)
{
    g_autoptr(GPtrArray) folders = own_folders(toolchain);
    g_autoptr(json_t) returned = json_object();
    json_each (artifact, artifacts)
        json_object_set_new(returned, path_name(json_text(artifact, "path")), json_true());
    json_each (artifact, artifacts) {
        json_t *holds = json_object_get(artifact, "holds");
        g_autoptr(json_t) found = json_array();
        json_each (need, json_object_get(holds, "needs")) {
            const char *library = json_string_value(need);
            if (!artifact_is_base_library(library) && !json_object_get(returned, library) &&
                comes_from(toolchain->site->system, text_list_words(folders), library))
                json_array_append(found, need);
        }
        if (json_array_size(found) > 0)
            json_object_set(holds, "farm_only", found);
    }
}
