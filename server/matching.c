#include "server/matching.h"

#include "common/toolchain.h"

#include <string.h>

typedef bool (*Filter)(const json_t *toolchain, const void *wanted);

static bool has_target(const json_t *toolchain, const void *target)
{
    return g_str_equal(json_text(toolchain, "target"), target);
}

static bool has_name(const json_t *toolchain, const void *wanted)
{
    return toolchain_has_name(toolchain, wanted);
}

static bool has_feature(const json_t *toolchain, const void *feature)
{
    return json_has_word(json_object_get(toolchain, "features"), feature);
}

static bool has_arch(const json_t *toolchain, const void *arch)
{
    return json_has_word(json_object_get(toolchain, "archs"), arch);
}

static bool is_same(const json_t *toolchain, const void *other)
{
    return json_equal(json_object_get(toolchain, "name"), json_object_get(other, "name")) &&
           json_equal(json_object_get(toolchain, "version"), json_object_get(other, "version"));
}

/* Keeps the offers that pass, unless none does. */
static bool narrow(json_t *offers, Filter passes, const void *wanted)
{
    g_autoptr(json_t) kept = json_array();
    json_each (offer, offers)
        if (passes(json_object_get(offer, "toolchain"), wanted))
            json_array_append(kept, offer);
    return json_array_size(kept) > 0 && json_array_clear(offers) == 0 && json_array_extend(offers, kept) == 0;
}

/* The distinct values of one key of the toolchains; for NULL, their names and versions. */
static GPtrArray *gather(const json_t *offers, const char *key)
{
    GPtrArray *words = text_list_new();
    json_each (offer, offers) {
        const json_t *value = key ? json_object_get(json_object_get(offer, "toolchain"), key) : NULL;
        if (!key)
            text_list_add_once(words, strchr(json_text(offer, "selector"), '/') + 1);
        if (json_is_string(value))
            text_list_add_once(words, json_string_value(value));
        json_each (item, value)
            text_list_add_once(words, json_string_value(item));
    }
    return words;
}

static json_t *refuse(const json_t *offers, const char *key, const char *what, const char *word, GError **error)
{
    g_autoptr(GPtrArray) words = gather(offers, key);
    g_autofree char *list = text_join(", ", text_list_words(words));
    if (json_array_size(offers) == 0)
        fail(error, FARM_ERROR_NO_TOOLCHAIN,
             "no worker offers %s '%s', or any other; start accelfarm-worker with a key of this namespace", what, word);
    else
        fail(error, FARM_ERROR_NO_TOOLCHAIN, "no worker offers %s '%s'; this farm has: %s", what, word, list);
    return NULL;
}

json_t *matching_choose(const json_t *offers, const Need *need, GError **error)
{
    g_autoptr(json_t) left = json_copy((json_t *)offers);
    if (!narrow(left, has_target, need->target))
        return refuse(left, "target", "the target", need->target, error);
    if (need->toolchain && !narrow(left, has_name, need->toolchain))
        return refuse(left, NULL, "the toolchain", need->toolchain, error);
    if (need->feature && !narrow(left, has_feature, need->feature))
        return refuse(left, NULL, "a toolchain with the feature", need->feature, error);
    strv_each (arch, need->archs)
        if (!narrow(left, has_arch, arch))
            return refuse(left, "archs",
                          arch == need->archs[0] ? "the architecture"
                                                 : "one toolchain for the architectures before it and",
                          arch, error);

    const json_t *best = NULL;
    json_each (offer, left)
        if (!best || toolchain_is_better(json_object_get(offer, "toolchain"), best))
            best = json_object_get(offer, "toolchain");
    narrow(left, is_same, best);
    return g_steal_pointer(&left);
}

bool matching_has_fingerprint(const json_t *offers, const char *fingerprint)
{
    json_each (offer, offers)
        if (fingerprint && *fingerprint && !g_str_has_suffix(fingerprint, ":") &&
            g_str_equal(json_text(offer, "fingerprint"), fingerprint))
            return true;
    return false;
}
