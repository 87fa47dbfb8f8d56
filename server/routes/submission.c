/* Turns a request into a job: checks it, finds its source and manifest, and hands it to the scheduler. */
#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "common/project/manifest.h"
#include "common/project/survey.h"
#include "server/queue/scheduler.h"
#include "server/routes/views.h"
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
    const json_t *patience = json_object_get(body, "abandon_after"), *no_cache = json_object_get(body, "no_cache");
    const json_t *source = json_object_get(body, "source");
    Words source_keys =
        json_object_get(source, "git") ? WORDS("git", "ref", "commit") : WORDS("tree", "history", "git");
    if (!check_keys(body, "the job", WORDS("target", "source", "manifest", "no_cache", "abandon_after"), error) ||
        !check_keys(source, "'source'", source_keys, error))
        return false;
    if (patience && (json_integer_value(patience) < 1 || json_integer_value(patience) > MAX_JOB_SECONDS))
        return fail(error, FARM_ERROR_INVALID, "'abandon_after' must be a number of seconds from 1 to %d",
                    MAX_JOB_SECONDS);
    if (no_cache && !json_is_boolean(no_cache))
        return fail(error, FARM_ERROR_INVALID, "'no_cache' must be true or false");
    return text_check_name("a target", json_text(body, "target"), error);
}

static GPtrArray *list_source(const Request *request, const json_t *source, GError **error)
{
    Digest root;
    return json_digest(source, "tree", &root, error)
               ? storage_list_tree(request->storage, request->namespace, &root, error)
               : NULL;
}

/* The manifest that a tree holds, or an empty one. */
static json_t *manifest_in_tree(const Request *request, const GPtrArray *listing, GError **error)
{
    const TreeEntry *entry = tree_entries_find(listing, MANIFEST_NAME);
    if (entry && entry->target)
        entry = tree_entries_find(listing, entry->target);
    if (!entry || !tree_entry_is_file(entry))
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

static json_t *resolve_source(const Request *request, json_t *given, GError **error)
{
    Digest root;
    if (!json_object_get(given, "git"))
        return json_digest(given, "tree", &root, error) &&
                       (!json_object_get(given, "history") || json_digest(given, "history", &root, error))
                   ? json_incref(given)
                   : NULL;
    g_autoptr(Visit) visit = visit_begin(request->services->git, request->namespace, error);
    return visit ? source_resolve(visit, given, error) : NULL;
}

static bool add_history(const Request *request, const json_t *source, json_t *order, GError **error)
{
    Digest history;
    if (json_text(source, "git")) {
        g_autoptr(Visit) visit = visit_begin(request->services->git, request->namespace, error);
        if (!visit || !source_store_history(visit, source, &history, error))
            return false;
    } else if (!digest_parse(json_text(source, "history"), &history)) {
        return fail(error, FARM_ERROR_INVALID, "commit_info needs a git source, or a tree with its 'history'");
    }
    return json_object_set_new(order, "history", json_string(history.hex)) == 0;
}

/* What the worker gets. It is the job's key too, so it says nothing of where the tree came from. */
static json_t *make_order(const Request *request, const json_t *source, json_t *settings, GError **error)
{
    g_autoptr(json_t) order = json_pack("{ss sO}", "tree", json_text(source, "tree"), "settings", settings);
    if (json_flag(settings, "commit_info") && !add_history(request, source, order, error))
        return NULL;
    if (json_array_size(json_object_get(settings, "deps")) == 0)
        return g_steal_pointer(&order);
    g_autoptr(Visit) visit = visit_begin(request->services->git, request->namespace, error);
    return visit && source_add_deps(visit, order, error) ? g_steal_pointer(&order) : NULL;
}

static Job *submit(const Request *request, const json_t *body, GError **error)
{
    g_autoptr(json_t) source =
        check_body(body, error) ? resolve_source(request, json_object_get(body, "source"), error) : NULL;
    if (!source)
        return NULL;
    const char *name = json_text(body, "target");
    g_autoptr(GPtrArray) listing = json_object_get(body, "manifest") ? NULL : list_source(request, source, error);
    g_autoptr(json_t) settings = read_manifest(request, body, listing, name, error);
    g_autoptr(json_t) order = settings ? make_order(request, source, settings, error) : NULL;
    if (!order)
        return NULL;
    const Key *key = request->key;
    int64_t patience = json_int(body, "abandon_after") * G_USEC_PER_SEC;
    Job job = {key->namespace, key->public_key, key->name, name, json_text(settings, "target"), source, patience};
    /* Dependencies change the tree, and git may take longer than a listed tree is held in the store. */
    bool tree_is_whole = listing && !json_object_get(order, "deps") && !json_object_get(order, "history");
    return scheduler_submit_job(request->services->queue, &job, order, json_flag(body, "no_cache"), tree_is_whole,
                                error);
}

bool handle_job_submit(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(Job) job = body ? submit(request, body, error) : NULL;
    if (job)
        activity_note_job(request->services->activity, job);
    return job && reply_json(request, MHD_HTTP_CREATED, job_view(request->services, job, VIEW_FULL, error));
}

/* Gives what a client needs to plan jobs. */
bool handle_source_resolve(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    if (!body || !check_keys(body, "the source", WORDS("git", "ref", "manifest"), error))
        return false;
    g_autoptr(Visit) visit = visit_begin(request->services->git, request->namespace, error);
    g_autoptr(json_t) source = visit ? source_resolve(visit, body, error) : NULL;
    g_autoptr(GPtrArray) listing = source ? list_source(request, source, error) : NULL;
    g_autoptr(json_t) manifest = listing ? read_manifest(request, body, listing, NULL, error) : NULL;
    if (!manifest)
        return false;
    g_autoptr(GPtrArray) targets = survey_targets(listing, manifest);
    return reply_json(request, MHD_HTTP_OK,
                      json_pack("{sO sO ss so}", "source", source, "manifest", manifest, "recipe",
                                survey_recipe(listing, manifest), "targets",
                                json_from_words(text_list_words(targets))));
}
