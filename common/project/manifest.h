/* accelfarm.json. The caller owns what is returned. Errors name the key; the caller adds the file's name. */
#pragma once

#include "common/base/json.h"

#define MANIFEST_NAME "accelfarm.json"

/* Checks each key, and gives the manifest in normal form: lists are lists, `flags` is an object by language with "all"
 * for a plain list, and paths have forward slashes. A manifest in normal form reads as itself. */
json_t *manifest_read(const json_t *manifest, GError **error);

/* The settings of one job: the top of a manifest in normal form, overlaid by the entry `name` of `targets`, or by
 * nothing where `name` is just a target. The result always has "target". */
json_t *manifest_settings(const json_t *manifest, const char *name, GError **error);

/* Every architecture that the settings name, those under `files` included, without their options. A text list. */
GPtrArray *manifest_archs(const json_t *settings);

bool manifest_has_feature(const json_t *settings, const char *feature);
