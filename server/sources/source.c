#include "server/sources/source.h"

#include "common/content/history.h"
#include "common/project/fetch.h"
#include "server/sources/import.h"
#include "server/sources/url.h"

static json_t *resolve(const Visit *visit, const char *url, const char *ref, const char *expected,
                       const json_t *submodules, GError **error)
{
    g_autoptr(Mirror) mirror =
        fetch_is_id(ref) ? mirror_open_with(visit, url, WORDS(ref), false, error) : mirror_open(visit, url, error);
    g_autofree char *commit = mirror ? mirror_resolve(mirror, ref, expected, error) : NULL;
    if (commit && expected && !g_str_equal(commit, expected))
        return fail_null(error, FARM_ERROR_INCOMPLETE, "'%s' is now at %s, and not at the commit asked for", ref,
                         commit);
    g_autoptr(json_t) imported = commit ? import_commit(mirror, commit, submodules, error) : NULL;
    json_t *source = imported ? json_pack("{ss ss ss}", "git", url, "ref", ref, "commit", commit) : NULL;
    json_object_update(source, imported);
    return source;
}

json_t *source_resolve(const Visit *visit, const json_t *wanted, const json_t *submodules, GError **error)
{
    strv_each (key, WORDS("git", "ref", "commit"))
        if (!json_text(wanted, key) && (json_object_get(wanted, key) || g_str_equal(key, "git")))
            return fail_null(error, FARM_ERROR_INVALID, "a git source's '%s' must be text", key);
    g_autofree char *url = url_normalise(json_text(wanted, "git"), error);
    const char *commit = json_text(wanted, "commit");
    json_t *source =
        url ? resolve(visit, url, json_text_or(wanted, "ref", commit ? commit : "HEAD"), commit, submodules, error)
            : NULL;
    if (url && !source)
        g_prefix_error(error, "%s: ", url);
    return source;
}

bool source_store_history(const Visit *visit, const json_t *source, Digest *digest, GError **error)
{
    const char *commit = json_text(source, "commit");
    g_autoptr(Mirror) mirror = mirror_open_with(visit, json_text(source, "git"), WORDS(commit), true, error);
    g_autoptr(GBytes) history = mirror ? history_of_commit(&mirror->git, commit, false, error) : NULL;
    return history && store_put(visit->storage->store, history, digest, error) &&
           storage_grant_with(visit->storage, visit->namespace, BUILDS_SCOPE, WORDS(digest->hex), 1, NULL, NULL, error);
}
