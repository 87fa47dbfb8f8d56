#include "common/project/environment.h"

#include <string.h>

/* clang-format off */
const Shape package_shape = SHAPE(Package, "a package",
    MEMBER(Package, channel, AS_TEXT, REQUIRED),
    MEMBER(Package, file, AS_TEXT, REQUIRED),
    MEMBER(Package, sha256, AS_DIGEST, REQUIRED));

const Shape environment_shape = SHAPE(Environment, "an environment",
    MEMBER(Environment, machine, AS_TEXT, REQUIRED),
    MEMBER(Environment, image, AS_TEXT),
    MEMBERS(Environment, AS_WORDS, layers, variables),
    MEMBER(Environment, packages, AS_LIST, .shape = &package_shape));
/* clang-format on */

GPtrArray *environment_blobs(const Environment *environment)
{
    GPtrArray *digests = text_list_of((Words)environment->layers);
    list_each (const Package, package, environment->packages)
        text_list_extend(digests, WORDS(package->sha256.hex));
    return digests;
}

/* Only the name may hold dashes. */
static size_t name_length(const char *file)
{
    const char *build = strrchr(file, '-');
    const char *version = build ? memrchr(file, '-', (size_t)(build - file)) : NULL;
    return version ? (size_t)(version - file) : strlen(file);
}

char *package_name(const Package *package)
{
    return g_strndup(package->file, name_length(package->file));
}

char *package_release(const Package *package)
{
    const char *rest = package->file + name_length(package->file);
    rest += *rest == '-';
    size_t extension = g_str_has_suffix(rest, ".conda")     ? strlen(".conda")
                       : g_str_has_suffix(rest, ".tar.bz2") ? strlen(".tar.bz2")
                                                            : 0;
    return g_strndup(rest, strlen(rest) - extension);
}
