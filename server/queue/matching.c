#include "server/queue/matching.h"

#include "common/project/environment.h"
#include "common/project/manifest.h"
#include "common/project/toolchain.h"

#include <string.h>

typedef bool (*Filter)(const Offer *offer, const void *wanted);

Need *matching_need(const json_t *request, GError **error)
{
    const json_t *settings = json_object_get(request, "settings");
    g_autoptr(GPtrArray) archs = manifest_archs(settings);
    int64_t memory = 0;
    text_parse_size(json_text_or(settings, "memory", "0"), &memory, NULL);
    g_autoptr(json_t) need =
        json_pack("{ss so ss* ss* sI so*}", "target", json_text(settings, "target"), "archs",
                  json_from_words(text_list_words(archs)), "toolchain", json_text(settings, "toolchain"), "feature",
                  manifest_has_feature(settings, "sycl") ? "sycl" : NULL, "memory", (json_int_t)memory, "test",
                  json_array_size(json_object_get(settings, "test")) ? toolchain_test_needs(settings) : NULL);
    /* Only a worker that has unpacked an environment knows what its compilers can do. */
    if (json_text(request, "environment")) {
        strv_each (key, WORDS("archs", "toolchain", "feature"))
            json_object_del(need, key);
        if (json_object_get(need, "test"))
            json_object_set_new(need, "test", json_pack("[s]", json_text(settings, "target")));
        json_object_update_new(need, json_pack("{ss ss}", "environment", json_text(request, "environment"), "machine",
                                               json_text(request, "machine")));
    }
    return shape_decode(&need_shape, need, error);
}

static bool has_word(Words words, const char *word)
{
    return words && g_strv_contains(words, word);
}

bool matching_has_hardware(Words runs, const Need *need)
{
    strv_each (hardware, need->test)
        if (has_word(runs, hardware))
            return true;
    return false;
}

static bool has_target(const Offer *offer, const void *target)
{
    return g_str_equal(offer->abilities->target, target);
}

static bool has_name(const Offer *offer, const void *wanted)
{
    return toolchain_has_name(offer->toolchain, wanted);
}

static bool has_feature(const Offer *offer, const void *feature)
{
    return has_word(offer->abilities->features, feature);
}

static bool has_arch(const Offer *offer, const void *arch)
{
    return has_word(offer->abilities->archs, arch);
}

static bool has_selector(const Offer *offer, const void *selector)
{
    return g_str_equal(offer->selector, selector);
}

static bool has_memory(const Offer *offer, const void *need)
{
    return offer->memory == 0 || offer->memory >= ((const Need *)need)->memory;
}

static bool has_hardware(const Offer *offer, const void *need)
{
    return matching_has_hardware(offer->runs, need);
}

static bool is_staying(const Offer *offer, const void *unused G_GNUC_UNUSED)
{
    return !offer->draining;
}

/* Keeps the offers that pass, unless none does. */
static bool narrow(GPtrArray *offers, Filter passes, const void *wanted)
{
    bool any = false;
    list_each (Offer, offer, offers)
        any = any || passes(offer, wanted);
    for (unsigned i = offers->len; any && i-- > 0;)
        if (!passes(offers->pdata[i], wanted))
            g_ptr_array_remove_index(offers, i);
    return any;
}

/* Names what the offers have in place of the `word` that the filter `failed` looked for. */
static GPtrArray *refuse(const GPtrArray *offers, Filter failed, const char *what, const char *word, GError **error)
{
    g_autoptr(GPtrArray) words = text_list_new();
    list_each (Offer, offer, offers)
        strv_each (instead, failed == has_arch ? offer->abilities->archs
                                               : WORDS(failed == has_target ? offer->abilities->target
                                                                            : strchr(offer->selector, '/') + 1))
            text_list_add_once(words, instead);
    g_autofree char *list = text_join(", ", text_list_words(words));
    if (offers->len == 0)
        fail(error, FARM_ERROR_NO_TOOLCHAIN,
             "no worker offers %s '%s', or any other; start accelfarm-worker with a key of this namespace, or declare "
             "an 'environment'",
             what, word);
    else
        fail(error, FARM_ERROR_NO_TOOLCHAIN, "no worker offers %s '%s'; this farm has: %s", what, word, list);
    return NULL;
}

bool matching_keep_roomy(GPtrArray *offers, const Need *need, GError **error)
{
    if (narrow(offers, has_memory, need))
        return true;
    int64_t most = 0;
    list_each (Offer, offer, offers)
        most = MAX(most, offer->memory);
    g_autofree char *asked = g_format_size_full((uint64_t)need->memory, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *largest = g_format_size_full((uint64_t)most, G_FORMAT_SIZE_IEC_UNITS);
    return fail(error, FARM_ERROR_NO_TOOLCHAIN,
                "no worker with that toolchain has %s of memory; the largest has %s, so lower 'memory' in the manifest",
                asked, largest);
}

GPtrArray *matching_choose(const GPtrArray *offers, const Need *need, GError **error)
{
    g_autoptr(GPtrArray) left = shape_list_new();
    list_each (Offer, offer, offers)
        if (has_target(offer, ENVIRONMENT_OFFER_TARGET) == (need->machine != NULL))
            g_ptr_array_add(left, shape_ref(offer));
    g_autofree char *any = g_strconcat(ENVIRONMENT_SELECTOR, need->machine, NULL);
    if (need->machine && !narrow(left, has_selector, any))
        return fail_null(error, FARM_ERROR_NO_TOOLCHAIN,
                         "no worker with the CPU %s can run environments; start or upgrade accelfarm-worker on one",
                         need->machine);
    if (!need->machine && !narrow(left, has_target, need->target))
        return refuse(left, has_target, "the target", need->target, error);
    if (need->toolchain && !narrow(left, has_name, need->toolchain))
        return refuse(left, has_name, "the toolchain", need->toolchain, error);
    if (need->feature && !narrow(left, has_feature, need->feature))
        return refuse(left, has_feature, "a toolchain with the feature", need->feature, error);
    strv_each (arch, need->archs)
        if (!narrow(left, has_arch, arch))
            return refuse(left, has_arch,
                          arch == *need->archs ? "the architecture"
                                               : "one toolchain for the architectures before it and",
                          arch, error);
    if (!matching_keep_roomy(left, need, error))
        return NULL;
    narrow(left, is_staying, NULL);
    narrow(left, has_hardware, need);

    const Offer *best = left->pdata[0];
    list_each (Offer, offer, left)
        if (toolchain_is_better(offer->toolchain, best->toolchain))
            best = offer;
    g_autofree char *selector = g_strdup(best->selector);
    narrow(left, has_selector, selector);
    return g_steal_pointer(&left);
}

bool matching_fits(const Offer *offer, const Lane *lane)
{
    return has_selector(offer, lane->selector) && has_memory(offer, lane->need) &&
           g_str_has_prefix(offer->fingerprint, lane->wanted);
}

bool matching_can_test(const Offer *offer, const Need *need)
{
    return has_hardware(offer, need) && !offer->draining;
}

int64_t matching_slots(const GPtrArray *offers, const char *selector)
{
    int64_t slots = 0;
    list_each (Offer, offer, offers)
        slots += has_selector(offer, selector) ? offer->slots : 0;
    return slots;
}

bool matching_has_fingerprint(const GPtrArray *offers, const char *fingerprint)
{
    list_each (Offer, offer, offers)
        if (fingerprint && *fingerprint && !g_str_has_suffix(fingerprint, ":") &&
            g_str_equal(offer->fingerprint, fingerprint))
            return true;
    return false;
}
