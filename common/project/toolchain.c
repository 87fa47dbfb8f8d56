#include "common/project/toolchain.h"

#include "common/project/environment.h"
#include "common/project/manifest.h"

#include <string.h>

char *toolchain_fingerprint(const json_t *toolchain)
{
    /* A request names its environment, and with it the toolchain. */
    const char *identity =
        json_text(toolchain, "environment") ? ENVIRONMENT_OFFER_IDENTITY : json_text_or(toolchain, "identity", "");
    return g_strconcat(identity, ":", json_text_or(toolchain, "stamp", ""), NULL);
}

char *toolchain_selector(const json_t *toolchain)
{
    return g_strdup_printf("%s/%s@%s", json_text_or(toolchain, "target", ""), json_text_or(toolchain, "name", ""),
                           json_text_or(toolchain, "version", ""));
}

bool toolchain_has_name(const json_t *toolchain, const char *wanted)
{
    g_auto(GStrv) parts = g_strsplit(wanted, "@", 2);
    return g_strcmp0(json_text_or(toolchain, "name", ""), parts[0]) == 0 &&
           (!parts[1] || text_version_matches(json_text_or(toolchain, "version", ""), parts[1]));
}

bool toolchain_is_better(const json_t *toolchain, const json_t *other)
{
    int64_t rank = json_int(toolchain, "rank"), other_rank = json_int(other, "rank");
    return rank != other_rank
               ? rank < other_rank
               : strverscmp(json_text_or(toolchain, "version", ""), json_text_or(other, "version", "")) > 0;
}

json_t *toolchain_test_needs(const json_t *settings)
{
    g_autoptr(json_t) own = json_pack("{sO* sO*}", "target", json_object_get(settings, "target"), "arch",
                                      json_object_get(settings, "arch"));
    g_autoptr(GPtrArray) archs = manifest_archs(own);
    return json_from_words(archs->len ? text_list_words(archs)
                                      : WORDS(manifest_has_feature(settings, "sycl") ? "sycl" : "default"));
}

bool toolchain_can_test(const json_t *toolchain, const json_t *needs)
{
    json_each (need, needs)
        if (json_has_word(json_object_get(toolchain, "runs"), json_string_value(need)))
            return true;
    return false;
}
