#include "workers/stages/built_files.h"

#include "common/base/path.h"
#include "workers/stages/workspace.h"
#include "workers/summary/summary.h"

#include <string.h>

#define MAX_NAMED 12
#define MAX_FOUND 1000

typedef struct {
    const Job *job;
    GHashTable *sources;
    const char *build;
    GPtrArray *linked, *objects; /* text lists of names, as `outputs` takes them */
} Finds;

/* What build systems compile to learn about the compiler. */
static bool is_probe(const char *path)
{
    return path_matches("**/CMakeFiles/[0-9]*.*.*", path) || path_matches("**/meson-private", path);
}

static bool has_code(const Job *job, const char *path)
{
    g_autoptr(GMappedFile) file = workspace_map(job, path);
    /* A header is enough for the machine. */
    g_autoptr(json_t) summary =
        file ? summary_of(path, g_mapped_file_get_contents(file), MIN(g_mapped_file_get_length(file), 4096)) : NULL;
    return summary;
}

static bool consider(const char *path, const struct stat *status, void *context, GError **error G_GNUC_UNUSED)
{
    const Finds *finds = context;
    const char *extension = path_extension(path), *in_build = path_below(path, finds->build);
    GPtrArray *list = text_is_among(extension, WORDS(".o", ".obj")) ? finds->objects : finds->linked;
    if (list->len < MAX_FOUND && S_ISREG(status->st_mode) && !workspace_is_untouched(finds->sources, path, status) &&
        !is_probe(path) && (g_str_equal(extension, ".a") || has_code(finds->job, path)))
        text_list_add_printf(list, "%s%s", in_build ? "$BUILD/" : "", in_build ? in_build : strchr(path, '/') + 1);
    return true;
}

static int depth_of(const char *path)
{
    int depth = 0;
    for (; (path = strchr(path, '/')); path++)
        depth++;
    return depth;
}

static int compare_depths(const void *a, const void *b)
{
    return depth_of(*(Words)a) - depth_of(*(Words)b);
}

char *built_files_sentence(const Job *job, GHashTable *sources)
{
    g_autofree char *build = workspace_build_folder(job);
    g_autoptr(GPtrArray) linked = text_list_new(), objects = text_list_new();
    Finds finds = {job, sources, build, linked, objects};
    strv_each (root, WORDS(LAYOUT_BUILD, LAYOUT_SRC))
        workspace_walk(job, path_name(root), consider, &finds, NULL);
    GPtrArray *names = linked->len > 0 ? linked : objects;
    g_ptr_array_sort(names, compare_depths);
    GString *sentence = g_string_new(NULL);
    list_each (const char, name, names)
        if (name_index < MAX_NAMED)
            g_string_append_printf(sentence, "%s'%.200s'", name_index == 0 ? ". The build made " : ", ", name);
    return g_string_free(g_string_append(sentence, names->len > MAX_NAMED ? " and more" : ""), false);
}
