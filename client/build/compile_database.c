#include "client/build/compile_database.h"

#include "client/build/out_file.h"
#include "client/cli/cli.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/traits.h"
#include "common/project/artifact.h"
#include "common/project/layout.h"

#include <string.h>

/* Says what the folder was written from, and so that it is accelfarm's to empty. */
#define STAMP ".accelfarm"
#define CLANGD_INDEX ".cache"

/* The sandbox's folders, and what each is on this machine. */
typedef struct {
    GRegex *roots;
    const char *job_build;
    const char *build, *sources, *prefix;
} Places;

static gboolean append_place(const GMatchInfo *match, GString *text, void *context)
{
    const Places *places = context;
    g_autofree char *root = g_match_info_fetch(match, 0);
    bool is_build = g_strcmp0(root, places->job_build) == 0 || g_str_equal(root, LAYOUT_BUILD);
    g_string_append(text, is_build ? places->build : g_str_equal(root, LAYOUT_SRC) ? places->sources : places->prefix);
    return false;
}

/* The job's $BUILD comes first, since it may lie in the source. */
static GRegex *match_roots(const char *job_build, GError **error)
{
    g_autofree char *build = g_regex_escape_string(job_build ? job_build : LAYOUT_BUILD, -1);
    g_autofree char *pattern =
        g_strdup_printf("(?:%s|" LAYOUT_BUILD "|" LAYOUT_SRC "|" LAYOUT_PREFIX ")(?![\\w.+-])", build);
    return g_regex_new(pattern, G_REGEX_RAW, 0, error);
}

static char *localise(const Places *places, const char *text)
{
    return g_regex_replace_eval(places->roots, text, -1, 0, 0, append_place, (void *)places, NULL);
}

/* meson names sources from the build folder, as in -I../src/include, and here the two lie otherwise. */
static char *localise_argument(const Places *places, const CompileCommand *command, const char *word)
{
    const char *value = NULL;
    const Flag *flag = traits_find_flag(traits_of(*command->arguments), word, false, &value);
    const char *path = flag && flag->means & MEANS_PATH && value ? value : word;
    if (!path_below(path, ".."))
        return localise(places, word);
    g_autofree char *absolute = g_canonicalize_filename(path, command->directory);
    g_autofree char *whole = g_strdup_printf("%.*s%s", (int)(path - word), word, absolute);
    return localise(places, whole);
}

static CompileCommand *localise_command(const Places *places, const CompileCommand *command)
{
    /* clangd tells the target from the compiler's name, and takes the system's headers from the one on the PATH. */
    GPtrArray *arguments = text_list_of(WORDS(path_name(*command->arguments)));
    strv_each (word, command->arguments + 1)
        g_ptr_array_add(arguments, localise_argument(places, command, word));
    CompileCommand *local = shape_new(&compile_command_shape);
    *local = (CompileCommand){localise(places, command->directory), localise(places, command->file),
                              (GStrv)g_ptr_array_free(arguments, false)};
    return local;
}

static CompileCommands *download(Api *api, const Digest *digest, GError **error)
{
    g_autofree char *route = cli_route("/v1/blobs/%s", digest->hex);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) blob = api_call(api, &(ApiCall){"GET", route}, &cause);
    if (error_is(cause, FARM_ERROR_NOT_FOUND))
        return fail_null(error, FARM_ERROR_NOT_FOUND, "the farm no longer has it; --no-cache makes it again");
    if (!blob)
        return fail_with_null(error, &cause);
    Digest found = digest_of(g_bytes_get_data(blob, NULL), g_bytes_get_size(blob));
    if (!digest_equal(&found, digest))
        return fail_null(error, FARM_ERROR_CORRUPT, "it arrived damaged");
    g_autoptr(json_t) json = json_parse_bytes(blob, COMPILE_COMMANDS_NAME, error);
    return shape_decode(&compile_commands_shape, json, error);
}

static bool empty_folder(int folder, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = fs_list(folder, path, error);
    if (names && names->len > 0 && !text_is_among(STAMP, text_list_words(names)))
        return fail(error, FARM_ERROR_CONFLICT, "'%s' holds files that accelfarm did not write; move them away", path);
    if (!names || !out_file_write(folder, STAMP, "", error))
        return false;
    strv_each (name, names->pdata)
        if (!text_is_among(name, WORDS(STAMP, CLANGD_INDEX)) && !fs_remove(folder, name, error))
            return false;
    return true;
}

static bool write_folder(const Places *places, const GPtrArray *commands, GHashTable *headers, const char *stamp,
                         GError **error)
{
    auto_fd int folder = fs_make_folder(places->build, 0777, error);
    if (folder < 0 || !empty_folder(folder, places->build, error))
        return false;
    map_each (path, text, headers) {
        g_autofree char *local = localise(places, text);
        if (!out_file_write(folder, path, local, error))
            return false;
    }
    g_autoptr(json_t) entries = json_array();
    list_each (const CompileCommand, command, commands) {
        json_array_append_new(entries, shape_encode(&compile_command_shape, command));
        /* Tools enter a command's folder before they read its files. */
        const char *below = path_below(command->directory, places->build);
        g_autofree char *inside = path_join(below ? below : "", STAMP);
        fd_close(&(int){fs_open_parent_inside(folder, inside, true, NULL)});
    }
    g_autofree char *text = json_pretty(entries);
    return out_file_write(folder, COMPILE_COMMANDS_NAME, text, error) && out_file_write(folder, STAMP, stamp, error);
}

static bool is_current(const char *build, const char *stamp)
{
    g_autofree char *path = path_join(build, STAMP), *database = path_join(build, COMPILE_COMMANDS_NAME);
    g_autofree char *found = NULL;
    return g_file_get_contents(path, &found, NULL, NULL) && g_str_equal(found, stamp) &&
           g_file_test(database, G_FILE_TEST_IS_REGULAR);
}

bool compile_database_install(Api *api, const json_t *job, const char *out, const char *sources, GError **error)
{
    Digest digest;
    if (!json_digest(job, "compile_commands", &digest, NULL))
        return true;
    g_autofree char *given = path_join(out, json_text(job, "name"));
    g_autofree char *prefix = g_canonicalize_filename(given, NULL), *tree = g_canonicalize_filename(sources, NULL);
    g_autofree char *build = g_strconcat(prefix, ".build", NULL);
    g_autofree char *stamp = g_strjoin("\n", digest.hex, tree, build, "", NULL);
    if (is_current(build, stamp))
        return true;
    g_autoptr(CompileCommands) all = download(api, &digest, error);
    g_autoptr(GRegex) roots = all ? match_roots(all->build, error) : NULL;
    if (!roots)
        return false;
    Places places = {roots, all->build, build, tree, prefix};
    g_autoptr(GPtrArray) commands = shape_list_new();
    bool is_here = false;
    list_each (const CompileCommand, command, all->commands) {
        if (!*command->arguments)
            continue;
        CompileCommand *local = localise_command(&places, command);
        g_ptr_array_add(commands, local);
        is_here = is_here || (path_below(local->file, tree) && g_file_test(local->file, G_FILE_TEST_EXISTS));
    }
    return !is_here || write_folder(&places, commands, all->headers, stamp, error);
}
