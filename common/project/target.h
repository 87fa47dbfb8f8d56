/* What every program knows of the targets. The rows are in targets.def. */
#pragma once

#include "common/base/text.h"

typedef struct {
    const char *name;
    const char *language;        /* of its kernels, as a key of the manifest's `flags`; or NULL */
    Words kernel_extensions;     /* files that only this target can compile */
    Words produce, features;     /* beside those that every target has */
    bool many_archs;             /* whether one job can hold code for several */
    const char *arch_separators; /* what starts an architecture's options, as in armv8-a+sve; or NULL */
} TargetFacts;

/* NULL if there is no such target. */
const TargetFacts *target_find(const char *name);

/* A text list that the caller owns. */
GPtrArray *target_names(void);

/* What the manifest's "target", "flags", "produce" or "features" can name: for one target, or with NULL for any.
 * A text list that the caller owns. */
GPtrArray *target_choices(const TargetFacts *only, const char *key);

/* An architecture without its options, which is what a toolchain lists. The caller owns it. */
char *target_base_arch(const char *target, const char *arch);

/* The language of a source file as a key of the manifest's `flags`, or NULL. */
const char *target_language_of(const char *path);
/* Those that every target has. `language` may be NULL. */
extern const char *const target_host_languages[];
bool target_is_host_language(const char *language);
