#include "client/build/project.h"

#include "client/build/install.h"
#include "client/cli/cli.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/content/history.h"
#include "common/net/slow_call.h"
#include "common/project/lock.h"
#include "common/project/manifest.h"
#include "common/project/survey.h"

#include <unistd.h>

void project_clear(Project *project)
{
    json_decref(project->source);
    json_decref(project->jobs);
    g_clear_pointer(&project->lock, g_bytes_unref);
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

Snapshot *project_snapshot(const BuildRequest *request, const Config *config, DigestMemo *memo, GError **error)
{
    if (!check_folder(request, error))
        return NULL;
    g_autofree char *usual_out = path_join(request->folder, DEFAULT_OUT);
    return snapshot_take(request->folder, WORDS(request->out, usual_out, config ? config->origin : NULL),
                         request->busy_since, memo, error);
}

static bool add_beside_tree(Project *project, const char *key, GBytes *contents)
{
    Digest digest = digest_of(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents));
    upload_add_bytes(project->snapshot->upload, &digest, contents);
    return json_object_set_new(project->source, key, json_string(digest.hex)) == 0;
}

static bool add_history(Project *project, const char *folder, GError **error)
{
    GitProgram git = {folder};
    g_autofree char *commit = git_program_text(&git, WORDS("rev-parse", "--verify", "HEAD"), NULL);
    if (!commit)
        return fail(error, FARM_ERROR_INVALID,
                    "commit_info: '%s' is not in a git checkout with a commit; build one, or remove the key", folder);
    g_autofree char *edits =
        git_program_text(&git, WORDS("--no-optional-locks", "status", "--porcelain", "--untracked-files=no"), error);
    g_autoptr(GBytes) history = edits ? history_of_commit(&git, commit, *edits, error) : NULL;
    return history && add_beside_tree(project, "history", history);
}

/* It counts even where git ignores it. */
static bool add_lock(Project *project, GError **error)
{
    if (faccessat(project->snapshot->folder, LOCK_NAME, F_OK, 0) < 0)
        return true;
    /* The farm gets it, so it must not be a link to some other file of the user's. */
    struct stat status;
    auto_fd int fd = fs_open_file_inside(project->snapshot->folder, LOCK_NAME, &status, error);
    project->lock = fd < 0 ? NULL : fs_read_fd(fd, LOCK_NAME, MAX_LOCK_SIZE, error);
    return project->lock && add_beside_tree(project, "lock", project->lock);
}

static bool read_folder(Project *project, const BuildRequest *request, const Config *config, DigestMemo *memo,
                        GError **error)
{
    g_autofree char *path = request->manifest
                                ? g_strdup(request->manifest)
                                : path_join(g_str_equal(request->folder, ".") ? "" : request->folder, MANIFEST_NAME);
    g_autoptr(json_t) manifest = check_folder(request, error) ? load_manifest(path, request->manifest, error) : NULL;
    project->snapshot = manifest ? project_snapshot(request, config, memo, error) : NULL;
    if (!project->snapshot)
        return false;
    const GPtrArray *listing = project->snapshot->listing;
    g_autoptr(GPtrArray) suggested = survey_targets(listing, manifest);
    project->source = json_pack("{ss}", "tree", project->snapshot->root.hex);
    if (!add_lock(project, error))
        return false;
    project->jobs = build_request_jobs(request, manifest, path, survey_recipe(listing, manifest),
                                       text_list_words(suggested), error);
    json_each_member (name, project->jobs)
        if (json_flag(json_object_get(project->jobs, name), "commit_info"))
            return add_history(project, request->folder, error);
    return project->jobs;
}

static void say_progress(const char *progress, void *unused G_GNUC_UNUSED)
{
    cli_warn("%s", progress);
}

bool project_from_git(Project *project, const BuildRequest *request, Api *api, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) given = request->manifest ? load_manifest(request->manifest, true, &cause) : NULL;
    if (cause)
        return fail_as(error, FARM_ERROR_INVALID, &cause);
    g_autoptr(json_t) body = json_pack("{so so* sO*}", "git", json_from_bytes(request->git), "ref",
                                       request->ref ? json_from_bytes(request->ref) : NULL, "manifest", given);
    g_autoptr(json_t) survey = slow_call_json(api, "/v1/sources", body, &(Narrator){say_progress}, error);
    if (!survey)
        return false;
    const json_t *source = json_object_get(survey, "source");
    project->source = json_pack("{ss* ss* ss*}", "git", json_text(source, "git"), "ref", json_text(source, "ref"),
                                "commit", json_text(source, "commit"));
    const char *origin = given ? request->manifest : MANIFEST_NAME;
    g_autoptr(json_t) manifest =
        build_request_read_manifest(given ? given : json_object_get(survey, "manifest"), origin, error);
    g_autoptr(GPtrArray) suggested = json_to_words(json_object_get(survey, "targets"));
    project->jobs = manifest ? build_request_jobs(request, manifest, origin, json_text_or(survey, "recipe", ""),
                                                  text_list_words(suggested), error)
                             : NULL;
    return project->jobs;
}

bool project_from_folder(Project *project, const BuildRequest *request, const Config *config, DigestMemo *memo,
                         GError **error)
{
    /* Whatever goes wrong here is about the user's files, and not about the farm. */
    g_autoptr(GError) cause = NULL;
    return read_folder(project, request, config, memo, &cause) || fail_as(error, FARM_ERROR_INVALID, &cause);
}
