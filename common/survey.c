#include "common/survey.h"

#include "common/path.h"
#include "common/target.h"

static const struct {
    const char *file;
    const char *recipe;
} markers[] = {
    {"CMakeLists.txt", "cmake"}, {"meson.build", "meson"}, {"configure", "autotools"}, {"configure.ac", "autotools"},
    {"Makefile", "make"},        {"GNUmakefile", "make"},  {"makefile", "make"},
};

const char *survey_subdir(const json_t *settings)
{
    const char *subdir = json_text_or(settings, "subdir", ".");
    return g_str_equal(subdir, ".") ? "" : subdir;
}

const char *survey_recipe(const GPtrArray *listing, const json_t *settings)
{
    if (json_text(settings, "recipe"))
        return json_text(settings, "recipe");
    for (size_t i = 0; i < G_N_ELEMENTS(markers); i++) {
        g_autofree char *path = path_join(survey_subdir(settings), markers[i].file);
        const TreeEntry *entry = tree_entries_find(listing, path);
        if (entry && entry->kind != TREE_FOLDER)
            return markers[i].recipe;
    }
    return "sources";
}

static bool holds_kernels(const GPtrArray *listing, const char *subdir, Words extensions)
{
    for (unsigned i = 0; extensions && i < listing->len; i++) {
        const TreeEntry *entry = listing->pdata[i];
        const char *path = path_below(entry->path, subdir);
        if (path && entry->kind != TREE_FOLDER && g_strv_contains(extensions, path_extension(path)) &&
            path_matches("**/*.*", path))
            return true;
    }
    return false;
}

GPtrArray *survey_targets(const GPtrArray *listing, const json_t *settings)
{
    g_autoptr(GPtrArray) names = target_names();
    GPtrArray *found = text_list_new();
    strv_each (name, names->pdata)
        if (holds_kernels(listing, survey_subdir(settings), target_find(name)->kernel_extensions))
            g_ptr_array_add(found, g_strdup(name));
    return found;
}
