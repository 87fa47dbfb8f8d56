#include "server/queue/matching.h"

#include "common/project/manifest.h"
#include "common/project/toolchain.h"

#include <string.h>

typedef bool (*Filter)(const json_t *offer, const void *wanted);

json_t *matching_need(const json_t *settings)
{
    g_autoptr(GPtrArray) archs = manifest_archs(settings);
    int64_t memory = 0;
    text_parse_size(json_text_or(settings, "memory", "0"), &memory, NULL);
    return json_pack("{ss so ss* ss* sI so*}", "target", json_text(settings, "target"), "archs",
                     json_from_words(text_list_words(archs)), "toolchain", json_text(settings, "toolchain"), "feature",
                     manifest_has_feature(settings, "sycl") ? "sycl" : NULL, "memory", (json_int_t)memory, "test",
                     json_array_size(json_object_get(settings, "test")) ? toolchain_test_needs(settings) : NULL);
}

json_t *matching_need_of_worker(const json_t *need)
{
    return json_pack("{sO* sO*}", "memory", json_int(need, "memory") ? json_object_get(need, "memory") : NULL, "test",
                     json_object_get(need, "test"));
}

static const json_t *toolchain_of(const json_t *offer)
{
    return json_object_get(offer, "toolchain");
}

static bool has_target(const json_t *offer, const void *target)
{
    return g_str_equal(json_text(toolchain_of(offer), "target"), target);
}

static bool has_name(const json_t *offer, const void *wanted)
{
    return toolchain_has_name(toolchain_of(offer), wanted);
}

static bool has_feature(const json_t *offer, const void *feature)
{
    return json_has_word(json_object_get(toolchain_of(offer), "features"), feature);
}

static bool has_arch(const json_t *offer, const void *arch)
{
    return json_has_word(json_object_get(toolchain_of(offer), "archs"), arch);
}

static bool has_selector(const json_t *offer, const void *selector)
{
    return g_str_equal(json_text(offer, "selector"), selector);
}

static bool has_memory(const json_t *offer, const void *need)
{
    return json_int(offer, "memory") == 0 || json_int(offer, "memory") >= json_int(need, "memory");
}

static bool has_hardware(const json_t *offer, const void *need)
{
    return toolchain_can_test(offer, json_object_get(need, "test"));
}

static bool is_staying(const json_t *offer, const void *unused G_GNUC_UNUSED)
{
    return !json_int(offer, "draining");
}

/* Keeps the offers that pass, unless none does. */
static bool narrow(json_t *offers, Filter passes, const void *wanted)
{
    g_autoptr(json_t) kept = json_array();
    json_each (offer, offers)
        if (passes(offer, wanted))
            json_array_append(kept, offer);
    return json_array_size(kept) > 0 && json_array_clear(offers) == 0 && json_array_extend(offers, kept) == 0;
}

/* The distinct values of one key of the toolchains; for NULL, their names and versions. */
static GPtrArray *gather(const json_t *offers, const char *key)
{
    GPtrArray *words = text_list_new();
    json_each (offer, offers) {
        const json_t *value = key ? json_object_get(toolchain_of(offer), key) : NULL;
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

bool matching_keep_roomy(json_t *offers, const json_t *need, GError **error)
{
    if (narrow(offers, has_memory, need))
        return true;
    int64_t most = 0;
    json_each (offer, offers)
        most = MAX(most, json_int(offer, "memory"));
    g_autofree char *asked = g_format_size_full((uint64_t)json_int(need, "memory"), G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *largest = g_format_size_full((uint64_t)most, G_FORMAT_SIZE_IEC_UNITS);
    return fail(error, FARM_ERROR_NO_TOOLCHAIN,
                "no worker with that toolchain has %s of memory; the largest has %s, so lower 'memory' in the manifest",
                asked, largest);
}

json_t *matching_choose(const json_t *offers, const json_t *need, GError **error)
{
    const char *target = json_text(need, "target"), *name = json_text(need, "toolchain"),
               *feature = json_text(need, "feature");
    g_autoptr(json_t) left = json_copy((json_t *)offers);
    if (!narrow(left, has_target, target))
        return refuse(left, "target", "the target", target, error);
    if (name && !narrow(left, has_name, name))
        return refuse(left, NULL, "the toolchain", name, error);
    if (feature && !narrow(left, has_feature, feature))
        return refuse(left, NULL, "a toolchain with the feature", feature, error);
    json_each (arch, json_object_get(need, "archs"))
        if (!narrow(left, has_arch, json_string_value(arch)))
            return refuse(left, "archs",
                          arch_index == 0 ? "the architecture" : "one toolchain for the architectures before it and",
                          json_string_value(arch), error);
    if (!matching_keep_roomy(left, need, error))
        return NULL;
    narrow(left, is_staying, NULL);
    narrow(left, has_hardware, need);

    const json_t *best = NULL;
    json_each (offer, left)
        if (!best || toolchain_is_better(toolchain_of(offer), toolchain_of(best)))
            best = offer;
    narrow(left, has_selector, json_text(best, "selector"));
    return g_steal_pointer(&left);
}

bool matching_fits(const json_t *offer, const json_t *lane)
{
    return has_selector(offer, json_text(lane, "selector")) && has_memory(offer, json_object_get(lane, "need")) &&
           g_str_has_prefix(json_text(offer, "fingerprint"), json_text(lane, "wanted"));
}

bool matching_can_test(const json_t *offer, const json_t *need)
{
    return has_hardware(offer, need) && is_staying(offer, NULL);
}

int64_t matching_slots(const json_t *offers, const char *selector)
{
    int64_t slots = 0;
    json_each (offer, offers)
        slots += has_selector(offer, selector) ? json_int(offer, "slots") : 0;
    return slots;
}

bool matching_has_fingerprint(const json_t *offers, const char *fingerprint)
{
    json_each (offer, offers)
        if (fingerprint && *fingerprint && !g_str_has_suffix(fingerprint, ":") &&
            g_str_equal(json_text(offer, "fingerprint"), fingerprint))
            return true;
    return false;
}
