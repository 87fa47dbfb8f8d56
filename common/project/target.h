/* What every program knows of the targets. How to build for one is in workers/targets. */
#pragma once

#include "common/base/text.h"

typedef struct {
    const char *name;
    Words kernel_extensions; /* files that only this target can compile */
    Words produce;
    Words features;
    bool many_archs; /* whether one job can hold code for several */
} TargetFacts;

/* NULL if there is no such target. */
const TargetFacts *target_find(const char *name);

/* A text list that the caller owns. */
GPtrArray *target_names(void);

/* The language of a source file as a key of the manifest's `flags`, or NULL. */
const char *target_language_of(const char *path);
