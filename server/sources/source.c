#include "server/sources/source.h"

#include "common/content/history.h"
#include "server/sources/import.h"
#include "server/sources/url.h"

static json_t *resolve(const Visit *visit, const char *url, const char *ref, const char *expected, GError **error)
{
    g_autoptr(Mirror) mirror = mirror_open(visit, url, error);
    g_autofree char *commit = mirror ? mirror_resolve(mirror, ref, expected, error) : NULL;
    if (commit && expected && !g_str_equal(commit, expected)) {
        fail(error, FARM_ERROR_INCOMPLETE, "'%s' is now at %s, and not at the commit asked for", ref, commit);
        return NULL;
    }
    g_autoptr(json_t) imported = commit ? import_commit(mirror, commit, error) : NULL;
    json_t *source = imported ? json_pack("{ss ss ss}", "git", url, "ref", ref, "commit", commit) : NULL;
    json_object_update(source, imported);
    return source;
}

json_t *source_resolve(const Visit *visit, const json_t *wanted, GError **error)
{
    strv_each (key, WORDS("git", "ref", "commit")) {
        if (!json_text(wanted, key) && (json_object_get(wanted, key) || g_str_equal(key, "git"))) {
            fail(error, FARM_ERROR_INVALID, "a git source's '%s' must be text", key);
            return NULL;
        }
    }
    g_autofree char *url = url_normalise(json_text(wanted, "git"), error);
    const char *commit = json_text(wanted, "commit");
    json_t *source =
        url ? resolve(visit, url, json_text_or(wanted, "ref", commit ? commit : "HEAD"), commit, error) : NULL;
    if (url && !source)
        g_prefix_error(error, "%s: ", url);
    return source;
}

static bool store(const Visit *visit, GBytes *history, Digest *digest, GError **error)
{
    if (!history || !store_put(visit->storage->store, history, digest, error))
        return false;
    g_autoptr(GPtrArray) digests = text_list_new();
    text_list_add_once(digests, digest->hex);
    return storage_grant(visit->storage, visit->namespace, BUILDS_SCOPE, digests, error);
}

/* An import that was remembered did not open its submodules' mirrors, so one may have been removed since. */
static Mirror *open_at_commit(const Visit *visit, const json_t *source, GError **error)
{
    g_autoptr(Mirror) mirror = mirror_open(visit, json_text(source, "git"), error);
    g_autofree char *commit = mirror ? mirror_resolve(mirror, json_text(source, "commit"), NULL, error) : NULL;
    return commit ? g_steal_pointer(&mirror) : NULL;
}

bool source_store_history(const Visit *visit, const json_t *source, Digest *digest, GError **error)
{
    g_autoptr(Mirror) mirror = open_at_commit(visit, source, error);
    g_autoptr(GBytes) history =
        mirror ? history_of_commit(&mirror->git, json_text(source, "commit"), false, error) : NULL;
    return store(visit, history, digest, error);
}

bool source_store_dependency(const Visit *visit, const json_t *source, Digest *digest, GError **error)
{
    g_autoptr(Mirror) mirror = open_at_commit(visit, source, error);
    if (!mirror)
        return false;
    const char *commit = json_text(source, "commit");
    g_autofree char *ref = mirror_full_name(mirror, json_text_or(source, "ref", commit));
    g_autofree char *topic = g_strjoin(" ", "dependency", commit, ref, NULL);
    g_autoptr(json_t) earlier = mirror_recall(mirror, topic);
    int64_t size;
    if (json_digest(earlier, "history", digest, NULL) &&
        storage_size(visit->storage, visit->namespace, digest, &size, NULL) && size >= 0)
        return true;
    g_autoptr(GBytes) history = history_of_dependency(&mirror->git, commit, ref, error);
    if (!store(visit, history, digest, error))
        return false;
    g_autoptr(json_t) note = json_pack("{ss}", "history", digest->hex);
    mirror_note(mirror, topic, note);
    return true;
}
