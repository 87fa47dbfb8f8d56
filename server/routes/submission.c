/* Turns a request into a job: checks it, finds its source and manifest, and hands it to the scheduler. */
#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "common/project/lock.h"
#include "common/project/manifest.h"
#include "common/project/survey.h"
#include "server/queue/scheduler.h"
#include "server/routes/views.h"
#include "server/sources/declaration.h"
#include "server/sources/deps.h"
#include "server/sources/resolution.h"
#include "server/sources/source.h"

static bool check_keys(const json_t *object, const char *what, Words valid, GError **error)
{
    if (!json_is_object(object))
        return fail(error, FARM_ERROR_INVALID, "%s must be a JSON object", what);
    json_each_member (key, object) {
        if (!g_strv_contains(valid, key)) {
            g_autofree char *hint = text_suggest(key, valid);
            return fail(error, FARM_ERROR_INVALID, "%s has the unknown key '%s'; %s", what, key, hint);
        }
    }
    return true;
}

static bool check_body(const json_t *body, GError **error)
{
    const json_t *patience = json_object_get(body, "abandon_after");
    const json_t *source = json_object_get(body, "source");
    Words source_keys =
        json_object_get(source, "git") ? WORDS("git", "ref", "commit") : WORDS("tree", "history", "lock", "git");
    if (!check_keys(body, "the job", WORDS("target", "source", "manifest", "no_cache", "update", "abandon_after"),
                    error) ||
        !check_keys(source, "'source'", source_keys, error))
        return false;
    if (patience && (json_integer_value(patience) < 1 || json_integer_value(patience) > MAX_JOB_SECONDS))
        return fail(error, FARM_ERROR_INVALID, "'abandon_after' must be a number of seconds from 1 to %d",
                    MAX_JOB_SECONDS);
    strv_each (flag, WORDS("no_cache", "update"))
        if (json_object_get(body, flag) && !json_is_boolean(json_object_get(body, flag)))
            return fail(error, FARM_ERROR_INVALID, "'%s' must be true or false", flag);
    return text_check_name("a target", json_text(body, "target"), error);
}

static GPtrArray *list_source(const Request *request, const json_t *source, GError **error)
{
    Digest root;
    return json_digest(source, "tree", &root, error)
               ? storage_list_tree(request->storage, request->namespace, &root, error)
               : NULL;
}

/* A file at the top of a tree, perhaps behind a link. */
static const TreeEntry *find_file(const GPtrArray *listing, const char *name)
{
    const TreeEntry *entry = tree_entries_find(listing, name);
    if (entry && entry->target)
        entry = tree_entries_find(listing, entry->target);
    return entry && tree_entry_is_file(entry) ? entry : NULL;
}

/* The manifest that a tree holds, or an empty one. */
static json_t *manifest_in_tree(const Request *request, const GPtrArray *listing, GError **error)
{
    const TreeEntry *entry = find_file(listing, MANIFEST_NAME);
    if (!entry)
        return json_object();
    g_autoptr(GBytes) text =
        storage_read(request->storage, request->namespace, &entry->digest, MAX_MANIFEST_SIZE, error);
    return text ? json_parse_saved(text, MANIFEST_NAME, error) : NULL;
}

/* The body's manifest, or else the tree's, in normal form. With a `name`, the settings of that job. */
static json_t *read_manifest(const Request *request, const json_t *body, const GPtrArray *listing, const char *name,
                             GError **error)
{
    json_t *given = json_object_get(body, "manifest");
    g_autoptr(json_t) raw = given ? json_incref(given) : listing ? manifest_in_tree(request, listing, error) : NULL;
    if (!raw)
        return NULL;
    g_autoptr(json_t) manifest = manifest_read(raw, error);
    json_t *result = manifest && name ? manifest_settings(manifest, name, error) : g_steal_pointer(&manifest);
    if (!result)
        g_prefix_error(error, "%s: ", given ? "manifest" : MANIFEST_NAME);
    return result;
}

/* A source, with the manifest or the job's settings that go with it. */
typedef struct {
    json_t *source, *manifest;
    GPtrArray *listing; /* NULL for a tree that came with its manifest */
} Project;

static void project_clear(Project *project)
{
    json_decref(project->source);
    json_decref(project->manifest);
    g_clear_pointer(&project->listing, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Project, project_clear)

static bool read_tree(const Request *request, const json_t *body, const char *name, Project *project, GError **error)
{
    Digest digest;
    project->source = json_incref(json_object_get(body, "source"));
    strv_each (key, WORDS("tree", "history", "lock"))
        if ((json_object_get(project->source, key) || g_str_equal(key, "tree")) &&
            !json_digest(project->source, key, &digest, error))
            return false;
    project->listing = json_object_get(body, "manifest") ? NULL : list_source(request, project->source, error);
    return (project->manifest = read_manifest(request, body, project->listing, name, error));
}

/* Those that a job fetches. For a whole manifest, only those that none of its entries may leave out. */
static const json_t *submodules_of(const json_t *manifest)
{
    const json_t *targets = json_object_get(manifest, "targets");
    json_each_member (name, targets)
        if (json_object_get(json_object_get(targets, name), "submodules"))
            return json_false();
    return json_object_get(manifest, "submodules");
}

/* The repository's own manifest says which submodules to fetch, so it is first read without any. */
static bool read_repository(const Request *request, const json_t *body, const json_t *wanted, const char *name,
                            Project *project, GError **error)
{
    g_autoptr(Visit) visit = begin_visit(request, error);
    g_autoptr(json_t) bare = NULL;
    g_autoptr(GPtrArray) listing = NULL;
    if (visit && !json_object_get(body, "manifest")) {
        bare = source_resolve(visit, wanted, json_false(), error);
        listing = bare ? list_source(request, bare, error) : NULL;
    }
    project->manifest = visit ? read_manifest(request, body, listing, name, error) : NULL;
    if (project->manifest)
        project->source = source_resolve(visit, bare ? bare : wanted, submodules_of(project->manifest), error);
    project->listing = project->source ? list_source(request, project->source, error) : NULL;
    return project->listing;
}

/* A tree's lock is named beside it, so that a hit need not read the tree. Gives an empty one where there is none. */
static json_t *read_lock(const Request *request, const Project *project, GError **error)
{
    Digest digest;
    const TreeEntry *entry = json_text(project->source, "git") ? find_file(project->listing, LOCK_NAME) : NULL;
    if (!digest_parse(entry ? entry->digest.hex : json_text(project->source, "lock"), &digest))
        return json_object();
    g_autoptr(GPtrArray) digests = text_list_of(WORDS(digest.hex));
    g_autoptr(GBytes) text = storage_require(request->storage, request->namespace, digests, error)
                                 ? storage_read(request->storage, request->namespace, &digest, MAX_LOCK_SIZE, error)
                                 : NULL;
    return text ? lock_read(text, error) : NULL;
}

static bool add_history(const Request *request, const json_t *source, json_t *order, GError **error)
{
    Digest history;
    if (json_text(source, "git")) {
        g_autoptr(Visit) visit = begin_visit(request, error);
        if (!visit || !source_store_history(visit, source, &history, error))
            return false;
    } else if (!digest_parse(json_text(source, "history"), &history)) {
        return fail(error, FARM_ERROR_INVALID, "commit_info needs a git source, or a tree with its 'history'");
    }
    return json_object_set_new(order, "history", json_string(history.hex)) == 0;
}

static Declaration *read_declaration(const Request *request, Project *project, GError **error)
{
    const json_t *settings = project->manifest;
    const char *name = declaration_file(settings);
    bool needs_files = name || (declaration_needs_recipe(settings) && !json_text(settings, "recipe"));
    if (needs_files && !project->listing && !(project->listing = list_source(request, project->source, error)))
        return NULL;
    g_autofree char *path = name ? path_join(survey_subdir(settings), name) : NULL;
    const TreeEntry *entry = path ? find_file(project->listing, path) : NULL;
    if (path && !entry)
        return fail_null(error, FARM_ERROR_INVALID, "the project has no file '%s', or git ignores it", path);
    g_autoptr(GBytes) file =
        entry ? storage_read(request->storage, request->namespace, &entry->digest, MAX_MANIFEST_SIZE, error) : NULL;
    return entry && !file ? NULL : declaration_read(settings, survey_recipe(project->listing, settings), file, error);
}

static bool add_environment(const Request *request, const json_t *body, Project *project, const json_t *lock,
                            json_t *order, GError **error)
{
    g_autoptr(Declaration) declared = read_declaration(request, project, error);
    g_autoptr(Visit) visit = declared ? begin_visit(request, error) : NULL;
    EnvironmentRequest wanted = {declared, json_text(project->manifest, "target"), json_text(body, "target"), lock,
                                 json_flag(body, "update")};
    if (visit && resolution_add(visit, &wanted, order, error))
        return true;
    g_prefix_error(error, "environment: ");
    return false;
}

/* What the worker gets. It is the job's key too, so it says nothing of where the tree came from. */
static json_t *make_order(const Request *request, const json_t *body, Project *project, GError **error)
{
    json_t *settings = project->manifest;
    g_autoptr(json_t) lock = read_lock(request, project, error);
    g_autoptr(json_t) order = json_pack("{ss sO sO*}", "tree", json_text(project->source, "tree"), "settings", settings,
                                        "lock", json_object_get(lock, "fetches"));
    if (!lock || (json_flag(settings, "commit_info") && !add_history(request, project->source, order, error)))
        return NULL;
    if (json_object_get(settings, "environment") && !add_environment(request, body, project, lock, order, error))
        return NULL;
    /* Any other file:// address is one of the sandbox's own. */
    g_autoptr(GPtrArray) local = access_list_local(request->services->access, request->namespace);
    if (local->len > 0)
        json_object_set_new(order, "local_git", json_from_words(text_list_words(local)));
    if (json_array_size(json_object_get(settings, "deps")) == 0)
        return g_steal_pointer(&order);
    g_autoptr(Visit) visit = begin_visit(request, error);
    return visit && deps_add(visit, order, lock, error) ? g_steal_pointer(&order) : NULL;
}

static Job *submit(const Request *request, const json_t *body, GError **error)
{
    if (!check_body(body, error))
        return NULL;
    const char *name = json_text(body, "target");
    const json_t *given = json_object_get(body, "source");
    g_auto(Project) project = {0};
    bool found = json_object_get(given, "git") ? read_repository(request, body, given, name, &project, error)
                                               : read_tree(request, body, name, &project, error);
    g_autoptr(json_t) order = found ? make_order(request, body, &project, error) : NULL;
    if (!order)
        return NULL;
    const Key *key = request->key;
    int64_t patience = json_int(body, "abandon_after") * G_USEC_PER_SEC;
    Job job = {key->namespace, key->public_key, key->name, name, json_text(project.manifest, "target"),
               project.source, patience};
    /* Dependencies change the tree, and git may take longer than a listed tree is held in the store. */
    bool tree_is_whole = project.listing && !json_object_get(order, "deps") && !json_object_get(order, "history");
    NewJob wish = {&job, order, json_flag(body, "no_cache"), tree_is_whole, request_parameter(request, "watch")};
    return scheduler_submit_job(request->services->queue, &wish, error);
}

bool handle_job_submit(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(Job) job = body ? submit(request, body, error) : NULL;
    return job && reply_json(request, MHD_HTTP_CREATED, job_view(request->services, job, VIEW_FULL, error));
}

/* Gives what a client needs to plan jobs. */
bool handle_source_resolve(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    if (!body || !check_keys(body, "the source", WORDS("git", "ref", "manifest"), error))
        return false;
    g_auto(Project) project = {0};
    if (!read_repository(request, body, body, NULL, &project, error))
        return false;
    g_autoptr(GPtrArray) targets = survey_targets(project.listing, project.manifest);
    return reply_json(request, MHD_HTTP_OK,
                      json_pack("{sO sO ss so}", "source", project.source, "manifest", project.manifest, "recipe",
                                survey_recipe(project.listing, project.manifest), "targets",
                                json_from_words(text_list_words(targets))));
}
