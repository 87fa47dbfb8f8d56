#include "server/submission.h"

#include "common/bounds.h"
#include "common/manifest.h"
#include "server/scheduler.h"
#include "server/storage.h"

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
    if (!check_keys(body, "the job", WORDS("target", "source", "manifest", "no_cache", "abandon_after"), error) ||
        !check_keys(json_object_get(body, "source"), "'source'", WORDS("tree"), error))
        return false;
    if (patience && (json_integer_value(patience) < 1 || json_integer_value(patience) > MAX_JOB_SECONDS))
        return fail(error, FARM_ERROR_INVALID, "'abandon_after' must be a number of seconds from 1 to %d",
                    MAX_JOB_SECONDS);
    if (no_cache && !json_is_boolean(no_cache))
        return fail(error, FARM_ERROR_INVALID, "'no_cache' must be true or false");
    return text_check_name("a target", json_text(body, "target"), error);
}

/* The manifest that a tree holds, or an empty one. */
static json_t *manifest_in_tree(const Farm *farm, const char *namespace, const Digest *root, GError **error)
{
    g_autoptr(GPtrArray) listing = storage_list_tree(farm, namespace, root, error);
    if (!listing)
        return NULL;
    const TreeEntry *entry = tree_entries_find(listing, MANIFEST_NAME);
    if (!entry || !tree_entry_is_file(entry))
        return json_object();
    g_autoptr(GBytes) text = store_read(farm->store, &entry->digest, MAX_MANIFEST_SIZE, error);
    return text ? json_parse_saved(text, MANIFEST_NAME, error) : NULL;
}

static json_t *read_settings(const Farm *farm, const char *namespace, const json_t *body, const Digest *root,
                             GError **error)
{
    json_t *given = json_object_get(body, "manifest");
    g_autoptr(json_t) raw = given ? json_incref(given) : manifest_in_tree(farm, namespace, root, error);
    if (!raw)
        return NULL;
    g_autoptr(json_t) manifest = manifest_read(raw, error);
    json_t *settings = manifest ? manifest_settings(manifest, json_text(body, "target"), error) : NULL;
    if (!settings)
        g_prefix_error(error, "%s: ", given ? "manifest" : MANIFEST_NAME);
    return settings;
}

json_t *submission_accept(const Farm *farm, const json_t *key, const json_t *body, GError **error)
{
    const char *namespace = json_text(key, "namespace");
    const json_t *source = json_object_get(body, "source");
    Digest root;
    if (!check_body(body, error) || !json_digest(source, "tree", &root, error))
        return NULL;
    g_autoptr(json_t) settings = read_settings(farm, namespace, body, &root, error);
    if (!settings)
        return NULL;
    g_autoptr(json_t) request = json_pack("{ss sO}", "tree", root.hex, "settings", settings);
    NewJob job = {namespace,
                  json_text(key, "public_key"),
                  json_text(key, "name"),
                  json_text(body, "target"),
                  json_text(settings, "target"),
                  source,
                  json_int(body, "abandon_after") * G_USEC_PER_SEC};
    return scheduler_submit_job(farm, &job, request, !json_flag(body, "no_cache"), error);
}
