#include "client/commands/commands.h"

#include "client/build/install.h"
#include "client/build/project.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/manifest.h"
#include "common/project/survey.h"
#include "common/project/target.h"

#include <string.h>

/* One pattern for each top folder and extension. */
static json_t *source_patterns(const GPtrArray *listing, const char *target)
{
    Words kernels = target_find(target)->kernel_extensions;
    g_autoptr(GPtrArray) patterns = text_list_new();
    list_each (const TreeEntry, entry, listing) {
        const char *path = entry->path, *language = target_language_of(path), *extension = path_extension(path);
        if (!language || entry->kind == TREE_FOLDER || !path_matches("**/*.*", path) ||
            !(g_strv_contains(WORDS("c", "cxx", "asm"), language) || (kernels && g_strv_contains(kernels, extension))))
            continue;
        g_autofree char *folder = g_strndup(path, strcspn(path, "/"));
        g_autofree char *pattern = !strchr(path, '/')          ? g_strconcat("*", extension, NULL)
                                   : strpbrk(folder, "*?[\\:") ? g_strconcat("**/*", extension, NULL)
                                                               : g_strconcat(folder, "/**/*", extension, NULL);
        text_list_add_once(patterns, pattern);
    }
    g_ptr_array_sort(patterns, text_compare);
    return json_from_words(text_list_words(patterns));
}

/* A start: the job names what else the project requires. A wheel goes to machines that its builder does not know. */
static json_t *wheel_entry(const char *target)
{
    bool is_cuda = g_str_equal(target, "cuda"), is_x86 = g_str_equal(target, "x86-avx512");
    if (!is_cuda && !is_x86)
        return json_object();
    Words packages = WORDS("python", "setuptools", "gxx_linux-64=13", is_cuda ? "cuda-nvcc=12.9" : NULL);
    return json_pack("{ss* s{so}}", "arch", is_x86 ? "baseline" : NULL, "environment", "conda",
                     json_from_words(packages));
}

static json_t *draft(const BuildRequest *request, const GPtrArray *listing, GError **error)
{
    const char *recipe = survey_recipe(listing, NULL);
    g_autofree char *folder = fs_real_path(request->folder);
    g_autofree char *name = g_strcanon(g_strdup(path_name(folder)), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-", '_');
    g_autoptr(json_t) manifest =
        json_pack("{ss ss}", "name", text_check_name("a name", name, NULL) ? name : "kernels", "recipe", recipe);
    g_autoptr(GPtrArray) suggested = survey_targets(listing, NULL);
    bool is_wheel = g_str_equal(recipe, "wheel");
    /* Without kernels, the code is for CPUs. Wheels are not cross-compiled. */
    if (is_wheel && suggested->len == 0)
        text_list_add_once(suggested, "x86-avx512");
    g_autoptr(GPtrArray) names = suggested->len ? text_list_new() : target_names();
    strv_each (target, names->pdata)
        if (!target_find(target)->language)
            text_list_add_once(suggested, target);
    BuildRequest asked = *request;
    if (!asked.targets)
        asked.targets = (char **)text_list_words(suggested);
    g_autoptr(json_t) jobs = build_request_jobs(&asked, manifest, MANIFEST_NAME, recipe, WORDS(NULL), error);
    json_object_set_new(manifest, "targets", json_object());
    json_each_member (target, jobs) {
        json_t *patterns = g_str_equal(recipe, "sources") ? source_patterns(listing, target) : NULL;
        json_object_set_new(json_object_get(manifest, "targets"), target,
                            is_wheel ? wheel_entry(target) : json_pack("{so*}", "sources", patterns));
        if (patterns && json_array_size(patterns) == 0)
            return fail_null(error, FARM_ERROR_INVALID,
                             "'%s' has no build system and no sources for %s; run this in a project", request->folder,
                             target);
    }
    return jobs ? g_steal_pointer(&manifest) : NULL;
}

static json_t *write_manifest(const BuildRequest *request, DigestMemo *memo, const char *path, GError **error)
{
    g_autoptr(Snapshot) snapshot = project_snapshot(request, NULL, memo, error);
    g_autoptr(json_t) manifest = snapshot ? draft(request, snapshot->listing, error) : NULL;
    if (!manifest)
        return NULL;
    g_autofree char *text = json_pretty(manifest);
    auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool written = (fd >= 0 || fail_errno(error, "will not write '%s'", path)) &&
                   fs_write_all(fd, text, strlen(text), path, error);
    return written ? g_steal_pointer(&manifest) : NULL;
}

bool command_init(Cli *cli, GError **error)
{
    g_auto(BuildRequest) request = {.out = g_strdup(DEFAULT_OUT)};
    const GOptionEntry entries[] = {{"target", 't', 0, G_OPTION_ARG_FILENAME_ARRAY, &request.targets,
                                     "A target to build for (default: those that the files suggest)", "T"},
                                    {0}};
    if (!cli_parse(cli, entries, 0, 1, error))
        return false;
    request.folder = cli->arguments[1] ? cli->arguments[1] : ".";
    g_autofree char *path = path_join(cli->arguments[1] ? request.folder : "", MANIFEST_NAME);
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) manifest = write_manifest(&request, cli_memo(cli), path, &cause);
    if (!manifest)
        return fail_as(error, FARM_ERROR_INVALID, &cause);
    cli_print_json(manifest);
    fprintf(stderr, "accelfarm: wrote %s; 'accelfarm build' builds it\n", path);
    return true;
}
