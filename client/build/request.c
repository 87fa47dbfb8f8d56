#include "client/build/request.h"

#include "common/project/manifest.h"
#include "common/project/target.h"

void build_request_clear(BuildRequest *request)
{
    g_free(request->git);
    g_free(request->ref);
    g_strfreev(request->targets);
    g_strfreev(request->archs);
    g_free(request->manifest);
    g_free(request->recipe);
    g_strfreev(request->goals);
    g_strfreev(request->outputs);
    g_free(request->out);
    g_strfreev(request->configure_options);
}

json_t *build_request_read_manifest(const json_t *saved, const char *origin, GError **error)
{
    json_t *manifest = manifest_read(saved, error);
    if (!manifest)
        g_prefix_error(error, "%s: ", origin);
    return manifest;
}

/* People also write "--target cuda,s390x". */
static GPtrArray *split_commas(char **values)
{
    GPtrArray *words = text_list_new();
    strv_each (value, values) {
        g_auto(GStrv) parts = g_strsplit(value, ",", -1);
        strv_each (part, parts)
            text_list_add_once(words, part);
    }
    return words;
}

static bool explain_unclear(const BuildRequest *request, Words suggested, GError **error)
{
    g_autoptr(GPtrArray) all = target_names();
    g_autofree char *choices = text_join(", ", text_list_words(all));
    g_autoptr(GString) command = g_string_new("accelfarm build");
    strv_each (word, request->git ? WORDS("--git", request->git, request->ref ? "--ref" : NULL, request->ref) : NULL)
        text_append_word(command, word);
    if (!g_str_equal(request->folder, "."))
        text_append_word(command, request->folder);
    return fail(error, FARM_ERROR_INVALID,
                "the files do not tell which target to build for. Name one or more of %s:\n    %s --target %s", choices,
                command->str, *suggested ? *suggested : (const char *)all->pdata[0]);
}

static GPtrArray *choose_names(const BuildRequest *request, const json_t *manifest, const char *recipe, Words suggested,
                               GError **error)
{
    g_autoptr(GPtrArray) names = split_commas(request->targets);
    if (names->len == 0)
        json_each_member (name, json_object_get(manifest, "targets"))
            text_list_add_once(names, name);
    if (names->len == 0 && json_text(manifest, "target"))
        text_list_add_once(names, json_text(manifest, "target"));
    /* A build system with kernels of several kinds has options of its own to choose between them. */
    if (names->len == 0 && (g_str_equal(recipe, "sources") || g_strv_length((char **)suggested) == 1))
        strv_each (name, suggested)
            text_list_add_once(names, name);
    return names->len > 0 || explain_unclear(request, suggested, error) ? g_steal_pointer(&names) : NULL;
}

/* Lays the command line over one job's settings, and checks the outcome as the farm will. */
static json_t *apply_options(const BuildRequest *request, json_t *settings, GError **error)
{
    g_autoptr(GPtrArray) archs = split_commas(request->archs);
    if (archs->len > 0)
        json_object_set_new(settings, "arch", json_from_words(text_list_words(archs)));
    if (request->recipe)
        json_object_set_new(settings, "recipe", json_from_bytes(request->recipe));
    if (request->goals)
        json_object_set_new(settings, "goals", json_from_words((Words)request->goals));
    if (request->outputs)
        json_object_set_new(settings, "outputs", json_from_words((Words)request->outputs));
    if (request->configure_options && *request->configure_options) {
        json_t *options = json_array();
        g_autoptr(json_t) more = json_from_words((Words)request->configure_options);
        json_array_extend(options, json_object_get(settings, "options"));
        json_array_extend(options, more);
        json_object_set_new(settings, "options", options);
    }
    g_autoptr(json_t) normal = manifest_read(settings, error);
    return normal ? manifest_settings(normal, json_text(settings, "target"), error) : NULL;
}

static void forget_key(json_t *manifest, const char *name, const char *key)
{
    json_object_del(manifest, key);
    json_object_del(json_object_get(json_object_get(manifest, "targets"), name), key);
}

static json_t *job_settings(const BuildRequest *request, const json_t *manifest, const char *origin, const char *name,
                            GError **error)
{
    g_autoptr(json_t) base = json_deep_copy(manifest);
    /* What the command line replaces need not be valid for this job. */
    if (request->archs)
        forget_key(base, name, "arch");
    if (request->recipe)
        forget_key(base, name, "recipe");
    g_autoptr(json_t) settings = manifest_settings(base, name, error);
    if (settings)
        return apply_options(request, settings, error);
    if (target_find(name) || json_object_get(json_object_get(manifest, "targets"), name))
        g_prefix_error(error, "%s: ", origin);
    return NULL;
}

json_t *build_request_jobs(const BuildRequest *request, const json_t *manifest, const char *origin, const char *recipe,
                           Words suggested, GError **error)
{
    g_autoptr(GPtrArray) names =
        choose_names(request, manifest, request->recipe ? request->recipe : recipe, suggested, error);
    if (!names)
        return NULL;
    g_autoptr(json_t) jobs = json_object();
    strv_each (name, names->pdata)
        if (json_object_set_new(jobs, name, job_settings(request, manifest, origin, name, error)) < 0)
            return NULL;
    return g_steal_pointer(&jobs);
}
