#include "client/build/project.h"

#include "client/build/install.h"
#include "common/fs.h"
#include "common/manifest.h"
#include "common/path.h"
#include "common/survey.h"

void project_clear(Project *project)
{
    json_decref(project->source);
    json_decref(project->jobs);
    g_clear_pointer(&project->snapshot, snapshot_free);
}

static bool check_folder(const BuildRequest *request, GError **error)
{
    g_autofree char *folder = fs_real_path(request->folder);
    g_autofree char *out = fs_real_path(request->out);
    g_autofree char *home = fs_real_path(g_get_home_dir());
    if (!folder || !g_file_test(folder, G_FILE_TEST_IS_DIR))
        return fail(error, FARM_ERROR_INVALID, "'%s' is not a folder", request->folder);
    if (home && path_below(home, folder))
        return fail(error, FARM_ERROR_INVALID,
                    "building '%s' would upload your whole home folder; run this in a project's folder", folder);
    if (g_strcmp0(out, folder) == 0)
        return fail(error, FARM_ERROR_INVALID,
                    "--out must not be the source folder itself, or artifacts would become sources");
    return !out || g_file_test(out, G_FILE_TEST_IS_DIR) ||
           fail(error, FARM_ERROR_INVALID, "--out: '%s' is not a folder", request->out);
}

static json_t *load_manifest(const char *path, bool required, GError **error)
{
    if (!required && !g_file_test(path, G_FILE_TEST_EXISTS))
        return json_object();
    g_autoptr(json_t) saved = json_load_saved(path, error);
    return saved ? build_request_read_manifest(saved, path, error) : NULL;
}

static bool read_folder(Project *project, const BuildRequest *request, const Config *config, DigestMemo *memo,
                        GError **error)
{
    g_autofree char *path = request->manifest
                                ? g_strdup(request->manifest)
                                : path_join(g_str_equal(request->folder, ".") ? "" : request->folder, MANIFEST_NAME);
    g_autoptr(json_t) manifest = check_folder(request, error) ? load_manifest(path, request->manifest, error) : NULL;
    if (!manifest)
        return false;

    g_autofree char *usual_out = path_join(request->folder, DEFAULT_OUT);
    g_autofree char *cache = config_cache_folder();
    g_autofree char *settings = config_folder();
    g_autofree char *state = config_state_folder();
    project->snapshot = snapshot_take(
        request->folder, WORDS(request->out, usual_out, cache, settings, state, config ? config->origin : NULL), memo,
        error);
    if (!project->snapshot)
        return false;
    const GPtrArray *listing = project->snapshot->listing;
    g_autoptr(GPtrArray) suggested = survey_targets(listing, manifest);
    project->source = json_pack("{ss}", "tree", project->snapshot->root.hex);
    project->jobs = build_request_jobs(request, manifest, path, survey_recipe(listing, manifest),
                                       text_list_words(suggested), error);
    return project->jobs;
}

bool project_from_folder(Project *project, const BuildRequest *request, const Config *config, DigestMemo *memo,
                         GError **error)
{
    /* Whatever goes wrong here is about the user's files, and not about the farm. */
    g_autoptr(GError) cause = NULL;
    return read_folder(project, request, config, memo, &cause) || fail_as(error, FARM_ERROR_INVALID, &cause);
}
