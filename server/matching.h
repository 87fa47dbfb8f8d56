/* Chooses, among the toolchains that workers offer, the one that an action gets. */
#pragma once

#include "common/json.h"

typedef struct {
    const char *target;
    const char *toolchain; /* "NAME", "NAME@VERSION_PREFIX", or NULL */
    const char *feature;   /* one that the toolchain must list, or NULL */
    Words archs;
} Need;

/* The rows of workers_offers() that offer the best toolchain for `need`; they share a selector. Fails with
 * FARM_ERROR_NO_TOOLCHAIN, and says what there is instead. The caller owns the result. */
json_t *matching_choose(const json_t *offers, const Need *need, GError **error);

bool matching_has_fingerprint(const json_t *offers, const char *fingerprint);
