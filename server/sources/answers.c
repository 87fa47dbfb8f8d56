#include "server/sources/answers.h"

#include "common/project/lock.h"
#include "server/sources/download.h"
#include "server/sources/mirror.h"
#include "server/sources/url.h"

#include <string.h>

/* The dependency's address in normal form, if that is the one asked for. A build may add or drop a ".git". */
static char *match_dependency(const json_t *dependency, const Fetch *asked)
{
    const char *given = json_text(dependency, asked->git ? "git" : "url");
    g_autofree char *normal = given ? (asked->git ? url_normalise : url_of_file)(given, NULL) : NULL;
    bool matches = normal && (asked->git ? url_is_below(asked->git, normal) && url_is_below(normal, asked->git)
                                         : g_str_equal(asked->url, normal));
    return matches ? g_steal_pointer(&normal) : NULL;
}

/* A repository in `deps` has a branch for each commit that is listed, and the last is its default. */
static Fetch *find_dependency(const json_t *order, const Fetch *asked)
{
    Fetch *pin = NULL;
    json_each (dependency, json_object_get(order, "deps")) {
        g_autofree char *address = match_dependency(dependency, asked);
        if (!address)
            continue;
        if (asked->url)
            return fetch_decode(dependency, NULL);
        if (!pin) {
            pin = shape_new(&fetch_shape);
            pin->git = g_steal_pointer(&address);
            pin->refs = json_object();
        }
        json_t *commit = json_object_get(dependency, "commit");
        g_free(pin->head);
        pin->head = g_strconcat("refs/heads/pinned-", json_string_value(commit), NULL);
        json_object_update(pin->refs, json_object_get(dependency, "refs"));
        json_object_set(pin->refs, pin->head, commit);
        json_object_set(pin->refs, "HEAD", commit);
    }
    return pin;
}

static Fetch *find_pin(const json_t *order, const Fetch *asked)
{
    Fetch *pin = find_dependency(order, asked);
    json_each (entry, json_object_get(order, "lock"))
        if (!pin && fetch_is_at(asked, entry))
            pin = fetch_decode(entry, NULL);
    return pin;
}

bool answer_is_dependency(const json_t *order, const Fetch *asked)
{
    g_autoptr(Fetch) pin = find_dependency(order, asked);
    return pin;
}

/* ssh is given the same for both ways to write an absolute path, so a job's worker cannot tell which was meant. */
static char *spell_as_allowed(const Visit *visit, char *git)
{
    g_autoptr(GRegex) long_form = g_regex_new("^ssh://([^/@]+@[^/:]+)/", 0, 0, NULL);
    g_autofree char *given = git;
    g_autofree char *other = git ? g_regex_replace(long_form, git, -1, 0, "\\1:/", 0, NULL) : NULL;
    bool is_other = git && !visit_allows(visit, RULE_GIT, git, NULL) && visit_allows(visit, RULE_GIT, other, NULL);
    return is_other ? g_steal_pointer(&other) : g_steal_pointer(&given);
}

static void note_failure(Fetch *answer, const char *failure, const char *message)
{
    answer->failure = g_strdup(failure);
    answer->message = g_strdup(message);
}

/* An answer with its address, which is refused unless the rules allow that. */
static Fetch *admit(const Visit *visit, const Fetch *asked)
{
    Fetch *answer = shape_new(&fetch_shape);
    g_autoptr(GError) cause = NULL;
    g_autofree char *normal =
        asked->git ? spell_as_allowed(visit, url_normalise(asked->git, &cause)) : url_of_file(asked->url, &cause);
    g_autofree char *bare = normal ? g_strndup(normal, strcspn(normal, "?")) : NULL;
    *(asked->git ? &answer->git : &answer->url) = g_strdup(normal ? normal : fetch_address(asked));
    if (!normal || !visit_allows(visit, asked->git ? RULE_GIT : RULE_URL, bare, &cause))
        note_failure(answer, FETCH_REFUSED, cause->message);
    return answer;
}

/* While the server is away, what it was last found to lack still counts as lost. */
static bool is_lost(const Mirror *mirror, const char *id, bool has_asked)
{
    if (mirror_has(mirror, id))
        return false;
    g_autofree char *topic = g_strconcat("lost ", id, NULL);
    g_autoptr(json_t) note = has_asked ? json_object() : notes_recall(mirror->folder, topic);
    if (has_asked)
        notes_keep(mirror->folder, topic, note);
    return note;
}

/* A lock holds every branch that a clone saw. One that was deleted since must not fail a farm that never had it. */
static void drop_lost_refs(const Visit *visit, Fetch *answer)
{
    g_autoptr(GPtrArray) ids = text_list_new();
    json_each_member (name, answer->refs)
        g_ptr_array_add(ids, g_strdup(json_text(answer->refs, name)));
    g_autoptr(Mirror) mirror = mirror_open_with(visit, answer->git, text_list_words(ids), true, NULL);
    bool has_asked = mirror;
    mirror = mirror ? mirror : mirror_open(visit, answer->git, NULL);
    g_autoptr(json_t) all = json_copy(answer->refs);
    json_each_member (name, mirror ? all : NULL) {
        g_autofree char *tag = g_strndup(name, strcspn(name, "^"));
        if (is_lost(mirror, json_text_or(all, tag, json_text(all, name)), has_asked))
            json_object_del(answer->refs, name);
    }
}

static bool list_refs(const Visit *visit, const Fetch *pin, Fetch *answer, GError **error)
{
    if (pin) {
        g_free(answer->git);
        answer->git = g_strdup(pin->git);
        answer->refs = json_copy(pin->refs);
        answer->head = g_strdup(pin->head);
        if (pin->history)
            drop_lost_refs(visit, answer);
        return true;
    }
    g_autoptr(Mirror) mirror = mirror_open(visit, answer->git, error);
    answer->refs = mirror ? mirror_list_refs(mirror, &answer->head, error) : NULL;
    return answer->refs;
}

static bool fill(const Visit *visit, const Fetch *pin, Fetch *answer, GError **error)
{
    if (pin && pin->failure)
        return fail(error, FARM_ERROR_NOT_FOUND, "the server lacked it then");
    if (answer->git)
        return list_refs(visit, pin, answer, error);
    Digest digest;
    int64_t size;
    if (!download_file(visit, answer->url, pin ? &pin->sha256 : NULL, &digest, &size, error))
        return false;
    answer->sha256 = digest;
    answer->size = size;
    return true;
}

Fetch *answer_find(const Visit *visit, const json_t *order, const Fetch *asked, GError **error)
{
    g_autoptr(Fetch) answer = admit(visit, asked);
    g_autoptr(Fetch) pin = answer->failure ? NULL : find_pin(order, answer);
    g_autoptr(GError) cause = NULL;
    answer->pinned = pin;
    if (answer->failure || fill(visit, pin, answer, &cause))
        return g_steal_pointer(&answer);
    if (pin && !answer_is_dependency(order, answer))
        g_prefix_error(&cause, LOCK_NAME " pins it, until 'accelfarm lock --update', and ");
    switch (error_code(cause)) {
    case FARM_ERROR_FORBIDDEN:
        note_failure(answer, FETCH_REFUSED, cause->message);
        break;
    case FARM_ERROR_NOT_FOUND:
        note_failure(answer, FETCH_MISSING, cause->message);
        break;
    case FARM_ERROR_SOURCE:
    case FARM_ERROR_INVALID:
    case FARM_ERROR_TOO_LARGE:
        note_failure(answer, FETCH_BROKEN, cause->message);
        break;
    default:
        return fail_with_null(error, &cause);
    }
    return g_steal_pointer(&answer);
}

bool answer_is_settled(const Visit *visit, const json_t *order, const Fetch *asked)
{
    g_autoptr(Fetch) answer = admit(visit, asked);
    g_autoptr(Fetch) pin = answer->failure ? NULL : find_pin(order, answer);
    return answer->failure || pin;
}

static bool is_same(const Fetch *then, const Fetch *now)
{
    if (then->failure || now->failure)
        return g_strcmp0(then->failure, now->failure) == 0;
    if (then->url)
        return digest_equal(&then->sha256, &now->sha256);
    g_autoptr(json_t) refs = fetch_select_refs(now, (Words)then->prefixes, (Words)then->tips);
    return json_equal(refs, then->refs) && (!json_object_get(refs, "HEAD") || g_strcmp0(then->head, now->head) == 0);
}

static bool holds(const Visit *visit, const json_t *order, const Fetch *then, bool may_ask)
{
    if (g_strcmp0(then->failure, FETCH_BROKEN) == 0)
        return false;
    g_autoptr(Fetch) admitted = admit(visit, then);
    if (admitted->failure)
        return is_same(then, admitted);
    g_autoptr(Fetch) pin = find_pin(order, admitted);
    bool only_by_id = then->git && !then->failure && !then->prefixes && !then->tips;
    if (only_by_id || (pin && is_same(then, pin)))
        return true;
    g_autoptr(Fetch) now = may_ask ? answer_find(visit, order, then, NULL) : NULL;
    return now && is_same(then, now);
}

bool answers_hold(const Visit *visit, const json_t *order, const json_t *fetched, bool may_ask)
{
    g_autoptr(GPtrArray) fetches = fetch_decode_list(fetched, NULL);
    list_each (const Fetch, then, fetches)
        if (!holds(visit, order, then, may_ask))
            return false;
    return fetches;
}
