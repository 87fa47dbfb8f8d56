#include "common/project/pin.h"

#include <string.h>

/* clang-format off */
const Shape declaration_shape = SHAPE(Declaration, "a declared environment",
    MEMBER(Declaration, image, AS_TEXT),
    MEMBERS(Declaration, AS_WORDS, conda, channels, tools),
    MEMBER(Declaration, cuda, AS_FLAG));

const Shape pin_shape = SHAPE(Pin, "a pinned environment",
    MEMBER(Pin, declared, AS_STRUCT, REQUIRED, &declaration_shape),
    MEMBER(Pin, machine, AS_TEXT, REQUIRED),
    MEMBER(Pin, image, AS_TEXT),
    MEMBER(Pin, packages, AS_LIST, .shape = &package_shape),
    MEMBER(Pin, targets, AS_WORDS));
/* clang-format on */

bool package_check(const Package *package, GError **error)
{
    static GRegex *compiled;
    if (g_once_init_enter(&compiled))
        g_once_init_leave(&compiled, g_regex_new("^" CHANNEL_PATTERN
                                                 "/(noarch|linux-\\w+) \\w[\\w.+!=~-]{0,200}\\.(conda|tar\\.bz2)\\z",
                                                 G_REGEX_RAW, 0, NULL));
    g_autofree char *both = g_strconcat(package->channel, " ", package->file, NULL);
    return g_regex_match(compiled, both, 0, NULL) ||
           fail(error, FARM_ERROR_INVALID, "'%.200s' in '%.200s' is no package's file in a channel's platform",
                package->file, package->channel);
}

Pin *pin_decode(const json_t *object, GError **error)
{
    g_autoptr(Pin) pin = shape_decode(&pin_shape, object, error);
    if (!pin || !text_check_name("a CPU", pin->machine, error))
        return NULL;
    if (!pin->image != !pin->declared->image ||
        (pin->image && !g_regex_match_simple("^" IMAGE_DIGEST_PATTERN "\\z", pin->image, G_REGEX_RAW, 0)))
        return fail_null(error, FARM_ERROR_INVALID, "a declared image, and no other, must be pinned to a digest");
    if (pin->packages->len > MAX_PACKAGES)
        return fail_null(error, FARM_ERROR_INVALID, "an environment may have %d packages", MAX_PACKAGES);
    list_each (const Package, package, pin->packages)
        if (!package_check(package, error))
            return NULL;
    return g_steal_pointer(&pin);
}

char *package_channel(const Package *package)
{
    return g_path_get_dirname(package->channel);
}
