#include "common/project/lock.h"

#define VERSION 1

static bool check(const json_t *lock, GError **error)
{
    if (json_int(lock, "version") != VERSION)
        return fail(error, FARM_ERROR_INVALID, "its 'version' is not %d", VERSION);
    if (json_object_get(lock, "environments") && !json_is_array(json_object_get(lock, "environments")))
        return fail(error, FARM_ERROR_INVALID, "'environments' must be a list");
    json_each (entry, json_object_get(lock, "environments")) {
        g_autoptr(Pin) pin = pin_decode(entry, error);
        if (!pin)
            return false;
    }
    g_autoptr(GPtrArray) fetches = fetch_decode_list(json_object_get(lock, "fetches"), error);
    list_each (const Fetch, fetch, fetches)
        if (fetch->failure ? !g_str_equal(fetch->failure, FETCH_MISSING) : fetch->url && !*fetch->sha256.hex)
            return fail(error, FARM_ERROR_INVALID, "'%.200s' is pinned to nothing", fetch_address(fetch));
    g_autoptr(GPtrArray) deps = fetches ? fetch_decode_list(json_object_get(lock, "deps"), error) : NULL;
    json_each (dependency, deps ? json_object_get(lock, "deps") : NULL)
        if (!fetch_is_id(json_text(dependency, "commit")))
            return fail(error, FARM_ERROR_INVALID, "each of 'deps' needs a whole 'commit' id");
    return deps;
}

json_t *lock_read(GBytes *text, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) lock = json_parse_saved(text, LOCK_NAME, &cause);
    if (lock && check(lock, &cause))
        return g_steal_pointer(&lock);
    return fail_null(error, FARM_ERROR_INVALID, "%s%s; 'accelfarm lock --update' writes it anew",
                     lock ? LOCK_NAME ": " : "", cause->message);
}

static json_t *section(json_t *lock, const char *name)
{
    if (!json_object_get(lock, name))
        json_object_set_new(lock, name, json_array());
    return json_object_get(lock, name);
}

/* Jobs for several targets may each have asked for other refs of one repository. */
static void add_fetch(json_t *pins, const Fetch *fetch)
{
    Fetch pin = {fetch->url, fetch->git, .sha256 = fetch->sha256, .refs = fetch->refs, fetch->head};
    pin.failure = g_strcmp0(fetch->failure, FETCH_MISSING) == 0 ? fetch->failure : NULL;
    pin.history = fetch->history;
    g_autoptr(json_t) entry = shape_encode(&fetch_shape, &pin);
    json_each (earlier, pins) {
        if (fetch_is_at(fetch, earlier)) {
            json_object_update_missing(json_object_get(earlier, "refs"), fetch->refs);
            if (fetch->git && !fetch->failure && !json_object_get(earlier, "failure"))
                json_object_update_missing(earlier, entry);
            return;
        }
    }
    json_array_append_new(pins, json_deep_copy(entry));
}

void lock_drop_pins(json_t *lock)
{
    json_object_del(lock, "fetches");
    json_object_del(lock, "deps");
    json_object_del(lock, "environments");
}

const json_t *lock_find_dependency(const json_t *lock, const json_t *dependency)
{
    json_each (pin, json_object_get(lock, "deps"))
        if (json_equal(json_object_get(pin, "git"), json_object_get(dependency, "git")) &&
            json_equal(json_object_get(pin, "ref"), json_object_get(dependency, "ref")))
            return pin;
    return NULL;
}

Pin *lock_find_environment(const json_t *lock, const Declaration *declared, const char *machine)
{
    g_autoptr(json_t) wanted = shape_encode(&declaration_shape, declared);
    json_each (entry, json_object_get(lock, "environments"))
        if (json_equal(json_object_get(entry, "declared"), wanted) &&
            g_strcmp0(json_text(entry, "machine"), machine) == 0)
            return shape_decode(&pin_shape, entry, NULL);
    return NULL;
}

static bool is_used_by(const json_t *entry, const char *name, const char *machine)
{
    return json_has_word(json_object_get(entry, "targets"), name) &&
           g_strcmp0(json_text(entry, "machine"), machine) == 0;
}

Pin *lock_find_earlier_environment(const json_t *lock, const char *name, const char *machine)
{
    json_each (entry, json_object_get(lock, "environments"))
        if (is_used_by(entry, name, machine))
            return shape_decode(&pin_shape, entry, NULL);
    return NULL;
}

/* Drops a pin that no entry uses any more. */
static void release_environment(json_t *pins, const char *name, const char *machine)
{
    for (size_t i = json_array_size(pins); i-- > 0;) {
        json_t *entry = json_array_get(pins, i), *names = json_object_get(entry, "targets");
        for (size_t k = is_used_by(entry, name, machine) ? json_array_size(names) : 0; k-- > 0;)
            if (g_str_equal(json_string_value(json_array_get(names, k)), name) && json_array_remove(names, k) == 0 &&
                json_array_size(names) == 0)
                json_array_remove(pins, i);
    }
}

bool lock_add_environment(json_t *lock, const json_t *job)
{
    const char *name = json_text(job, "name");
    g_autoptr(Pin) pin = pin_decode(json_object_get(job, "environment"), NULL);
    g_autoptr(Pin) known = pin ? lock_find_environment(lock, pin->declared, pin->machine) : NULL;
    if (!pin || !name || (known && text_is_among(name, (Words)known->targets)))
        return false;
    json_t *pins = section(lock, "environments");
    release_environment(pins, name, pin->machine);
    g_autoptr(json_t) added = shape_encode(&pin_shape, pin);
    if (!known)
        json_array_append(pins, added);
    json_each (entry, pins) {
        if (json_equal(json_object_get(entry, "declared"), json_object_get(added, "declared")) &&
            g_str_equal(json_text(entry, "machine"), pin->machine)) {
            g_autoptr(GPtrArray) names = json_to_words(json_object_get(entry, "targets"));
            text_list_add_once(names, name);
            g_ptr_array_sort(names, text_compare);
            json_object_set_new(entry, "targets", json_from_words(text_list_words(names)));
        }
    }
    return true;
}

bool lock_add_job(json_t *lock, const json_t *job, GError **error)
{
    lock_add_environment(lock, job);
    g_autoptr(GPtrArray) fetches = fetch_decode_list(json_object_get(job, "fetched"), error);
    list_each (const Fetch, fetch, fetches) {
        bool broken = g_strcmp0(fetch->failure, FETCH_BROKEN) == 0;
        if (broken && !fetch->pinned && !*fetch->sha256.hex)
            return fail(error, FARM_ERROR_SOURCE, "cannot pin %s: %s", fetch_address(fetch),
                        fetch->message ? fetch->message : "it could not be fetched");
        if (!fetch->pinned && g_strcmp0(fetch->failure, FETCH_REFUSED) != 0)
            add_fetch(section(lock, "fetches"), fetch);
    }
    json_each (dependency, json_object_get(job, "deps")) {
        const char *ref = json_text(dependency, "ref");
        if (ref && !fetch_is_id(ref) && !lock_find_dependency(lock, dependency))
            json_array_append_new(section(lock, "deps"),
                                  json_pack("{ss ss ss sO*}", "git", json_text(dependency, "git"), "ref", ref, "commit",
                                            json_text(dependency, "commit"), "refs",
                                            json_object_get(dependency, "refs")));
    }
    return fetches;
}

static int by_address(const void *a, const void *b)
{
    const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
    int order = 0;
    strv_each (key, WORDS("url", "git", "ref", "machine"))
        order = order ? order : g_strcmp0(json_text(left, key), json_text(right, key));
    return order ? order
                 : g_strcmp0(json_string_value(json_array_get(json_object_get(left, "targets"), 0)),
                             json_string_value(json_array_get(json_object_get(right, "targets"), 0)));
}

static void sort(json_t *list)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    json_each (entry, list)
        g_ptr_array_add(entries, json_incref(entry));
    g_ptr_array_sort(entries, by_address);
    list_each (json_t, entry, entries)
        json_array_set_new(list, entry_index, entry);
}

char *lock_write(json_t *lock)
{
    json_object_set_new(lock, "version", json_integer(VERSION));
    strv_each (name, WORDS("fetches", "deps", "environments"))
        sort(json_object_get(lock, name));
    g_autofree char *canonical = json_canonical(lock);
    g_autoptr(json_t) sorted = json_loads(canonical, 0, NULL);
    return json_pretty(sorted);
}
