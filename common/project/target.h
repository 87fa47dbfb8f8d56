/* What every program knows of the targets. The rows are in targets.def. */
#pragma once

#include "common/base/text.h"

typedef struct {
    const char *name;
    const char *language;    /* of its kernels, as a key of the manifest's `flags`; or NULL */
    Words kernel_extensions; /* files that only this target can compile */
    Words produce, features; /* beside those that every target has */
    bool many_archs;         /* whether one job can hold code for several */
} TargetFacts;

/* NULL if there is no such target. */
const TargetFacts *target_find(const char *name);

/* A text list that the caller owns. */
GPtrArray *target_names(void);

/* What the manifest's "target", "flags", "produce" or "features" can name: for one target, or with NULL for any.
 * A text list that the caller owns. */
GPtrArray *target_choices(const TargetFacts *only, const char *key);

/* The language of a source file as a key of the manifest's `flags`, or NULL. */
const char *target_language_of(const char *path);
/* Whether the host compiler takes it. `language` may be NULL. */
bool target_is_host_language(const char *language);
