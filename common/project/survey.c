#include "common/project/survey.h"

#include "common/base/path.h"
#include "common/project/target.h"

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

const char *survey_wheel_file(const GPtrArray *listing, const json_t *settings)
{
    /* Beside settings for the sources recipe, a pyproject.toml is more likely there for a linter. */
    if (json_object_get(settings, "sources") || json_object_get(settings, "produce"))
        return NULL;
    const char *subdir = survey_subdir(settings);
    list_each (const TreeEntry, entry, listing) {
        const char *path = entry->kind == TREE_FOLDER ? NULL : path_below(entry->path, subdir);
        if (path && text_is_among(path, WORDS("pyproject.toml", "setup.py")))
            return path;
    }
    return NULL;
}

const char *survey_recipe(const GPtrArray *listing, const json_t *settings)
{
    if (json_text(settings, "recipe"))
        return json_text(settings, "recipe");
    const char *subdir = survey_subdir(settings);
    size_t best = G_N_ELEMENTS(markers);
    list_each (const TreeEntry, entry, listing) {
        const char *path = entry->kind == TREE_FOLDER ? NULL : path_below(entry->path, subdir);
        for (size_t n = 0; path && n < best; n++)
            if (*path == *markers[n].file && g_str_equal(path, markers[n].file))
                best = n;
    }
    if (best < G_N_ELEMENTS(markers))
        return markers[best].recipe;
    return survey_wheel_file(listing, settings) ? "wheel" : "sources";
}

/* Of the files that are not hidden. The table borrows from the listing. */
static GHashTable *find_extensions(const GPtrArray *listing, const char *subdir)
{
    GHashTable *extensions = g_hash_table_new(g_str_hash, g_str_equal);
    list_each (const TreeEntry, entry, listing) {
        const char *path = entry->kind == TREE_FOLDER ? NULL : path_below(entry->path, subdir);
        const char *extension = path ? path_extension(path) : "";
        if (*extension && !g_hash_table_contains(extensions, extension) && path_matches("**/*.*", path))
            g_hash_table_add(extensions, (char *)extension);
    }
    return extensions;
}

GPtrArray *survey_targets(const GPtrArray *listing, const json_t *settings)
{
    g_autoptr(GPtrArray) names = target_names();
    g_autoptr(GHashTable) extensions = find_extensions(listing, survey_subdir(settings));
    GPtrArray *found = text_list_new();
    strv_each (name, names->pdata)
        strv_each (extension, target_find(name)->kernel_extensions)
            if (g_hash_table_contains(extensions, extension))
                text_list_add_once(found, name);
    return found;
}
