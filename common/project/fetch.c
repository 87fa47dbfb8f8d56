#include "common/project/fetch.h"

#include <string.h>

/* clang-format off */
const Shape fetch_shape = SHAPE(Fetch, "a fetch",
    MEMBERS(Fetch, AS_TEXT, url, git, failure, message, head),
    MEMBERS(Fetch, AS_FLAG, pinned, history),
    MEMBER(Fetch, sha256, AS_DIGEST),
    MEMBER(Fetch, size, AS_NUMBER),
    MEMBER(Fetch, refs, AS_JSON),
    MEMBERS(Fetch, AS_WORDS, prefixes, tips, commits));

const Shape pack_request_shape = SHAPE(PackRequest, "a request for a pack",
    MEMBER(PackRequest, seen, AS_STRUCT, REQUIRED, &fetch_shape),
    MEMBER(PackRequest, text, AS_TEXT, REQUIRED),
    MEMBER(PackRequest, version, AS_NUMBER),
    MEMBER(PackRequest, wants, AS_WORDS, REQUIRED),
    MEMBER(PackRequest, history, AS_FLAG));
/* clang-format on */

bool fetch_is_id(const char *text)
{
    return text && strlen(text) == 40 && strspn(text, "0123456789abcdef") == 40;
}

bool fetch_is_ref(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at <= ' ')
            return false;
    return strlen(name) < 1024 && g_utf8_validate(name, -1, NULL) &&
           (g_str_has_prefix(name, "refs/") || g_str_equal(name, "HEAD"));
}

static bool check(const Fetch *fetch, Words ids, GError **error)
{
    if (!fetch->url == !fetch->git)
        return fail(error, FARM_ERROR_INVALID, "a fetch needs either 'url' or 'git'");
    bool sound = (!fetch->refs || json_is_object(fetch->refs)) && (!fetch->head || fetch_is_ref(fetch->head));
    json_each_member (name, fetch->refs)
        sound = sound && fetch_is_ref(name) && fetch_is_id(json_text(fetch->refs, name));
    strv_each (id, ids)
        sound = sound && fetch_is_id(id);
    return sound || fail(error, FARM_ERROR_INVALID, "the refs of '%.200s' must be full names with whole commit ids",
                         fetch_address(fetch));
}

Fetch *fetch_decode(const json_t *object, GError **error)
{
    g_autoptr(Fetch) fetch = shape_decode(&fetch_shape, object, error);
    if (fetch && fetch->git && !fetch->refs)
        fetch->refs = json_object();
    return fetch && check(fetch, (Words)fetch->commits, error) ? g_steal_pointer(&fetch) : NULL;
}

PackRequest *fetch_decode_pack_request(const json_t *object, GError **error)
{
    g_autoptr(PackRequest) request = shape_decode(&pack_request_shape, object, error);
    if (request && !request->seen->git)
        return fail_null(error, FARM_ERROR_INVALID, "only a repository has packs");
    return request && check(request->seen, (Words)request->wants, error) ? g_steal_pointer(&request) : NULL;
}

GPtrArray *fetch_decode_list(const json_t *array, GError **error)
{
    if (array && !json_is_array(array))
        return fail_null(error, FARM_ERROR_INVALID, "fetches must stand in a list");
    g_autoptr(GPtrArray) list = shape_list_new();
    json_each (item, array) {
        g_ptr_array_add(list, fetch_decode(item, error));
        if (!list->pdata[item_index])
            return NULL;
    }
    return g_steal_pointer(&list);
}

const char *fetch_address(const Fetch *fetch)
{
    return fetch->git ? fetch->git : fetch->url;
}

bool fetch_is_at(const Fetch *fetch, const json_t *entry)
{
    return g_strcmp0(fetch_address(fetch), json_text(entry, fetch->git ? "git" : "url")) == 0;
}

const char *fetch_commit_of(const json_t *refs, const char *name)
{
    g_autofree char *peeled = g_strconcat(name, PEELED, NULL);
    return json_text_or(refs, peeled, json_text(refs, name));
}

static void choose(json_t *chosen, const json_t *refs, const char *name)
{
    json_object_set_new(chosen, name, json_string(json_text(refs, name)));
}

/* git prefers a branch to a tag, and takes the tags of that commit along. Where HEAD names no branch, git guesses. */
static void choose_tip(json_t *chosen, const Fetch *all, const char *tip)
{
    g_autofree char *branch = g_strconcat("refs/heads/", tip, NULL);
    g_autofree char *tag = g_strconcat("refs/tags/", tip, NULL);
    const char *wanted = g_str_equal(tip, "HEAD") ? all->head : json_text(all->refs, branch) ? branch : tag;
    const char *commit = fetch_commit_of(all->refs, wanted ? wanted : "HEAD");
    json_each_member (name, commit ? all->refs : NULL) {
        g_autofree char *ref = g_strndup(name, strcspn(name, "^"));
        bool follows = !wanted || g_str_has_prefix(ref, "refs/tags/") ||
                       g_strcmp0(g_str_equal(ref, "HEAD") ? all->head : ref, wanted) == 0;
        if (follows && g_strcmp0(fetch_commit_of(all->refs, ref), commit) == 0)
            choose(chosen, all->refs, name);
    }
}

json_t *fetch_select_refs(const Fetch *all, Words prefixes, Words tips)
{
    json_t *chosen = json_object();
    json_each_member (name, all->refs)
        strv_each (prefix, prefixes)
            if (g_str_has_prefix(name, prefix))
                choose(chosen, all->refs, name);
    strv_each (tip, tips)
        choose_tip(chosen, all, tip);
    return chosen;
}
