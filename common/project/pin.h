/* What a manifest asks of an environment, and what that was resolved to. A Pin is an entry of a lock's "environments".
 */
#pragma once

#include "common/project/environment.h"

#define MAX_PACKAGES 2000

#define DEFAULT_CHANNEL "conda-forge"
#define CHANNEL_PATTERN "\\w[\\w.-]{0,63}(?:/\\w[\\w.-]{0,63}){0,2}"

/* A registry, with a dot or a port or both, and a repository in it. */
#define REGISTRY_PATTERN "(?:localhost(?::\\d{1,5})?|[a-z0-9-]+(?:(?:\\.[a-z0-9-]+)+(?::\\d{1,5})?|:\\d{1,5}))"
#define REPOSITORY_PATTERN "(?:/[a-z0-9]+(?:[._-]+[a-z0-9]+)*)"
#define IMAGE_DIGEST_PATTERN "sha256:[0-9a-f]{64}"
#define IMAGE_PATTERN                                                                                                  \
    "^(?:" IMAGE_DIGEST_PATTERN "|" REGISTRY_PATTERN REPOSITORY_PATTERN "+(?::\\w[\\w.-]{0,127})?"                     \
    "(?:@" IMAGE_DIGEST_PATTERN ")?)\\z"

/* All that decides what is resolved, apart from the CPU and the servers. */
typedef struct {
    char *image;
    GStrv conda, channels;
    GStrv tools; /* packages that the farm adds */
    bool cuda;   /* whether the solver is told of a driver */
} Declaration;

typedef struct {
    Declaration *declared;
    char *machine;
    char *image;         /* as in Environment */
    GPtrArray *packages; /* likewise */
    GStrv targets;       /* in a lock: the manifest's entries that use it */
} Pin;

extern const Shape declaration_shape, pin_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Declaration, shape_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pin, shape_unref)

/* Also checks each name that will be part of an address. The caller owns the result. */
Pin *pin_decode(const json_t *object, GError **error);
bool package_check(const Package *package, GError **error);

/* Its channel's name, without the platform. The caller owns it. */
char *package_channel(const Package *package);
