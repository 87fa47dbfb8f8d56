/* What a project's files say about how to build it. `listing` is as from tree_list(), and `settings` may be NULL. */
#pragma once

#include "common/base/json.h"
#include "common/content/tree.h"

/* The project's folder within the tree: "" or its `subdir`. */
const char *survey_subdir(const json_t *settings);

/* The recipe that the settings name, or else the one that the files suggest. */
const char *survey_recipe(const GPtrArray *listing, const json_t *settings);

/* The name of the file from which the project could be built as a wheel, or NULL. Borrows. */
const char *survey_wheel_file(const GPtrArray *listing, const json_t *settings);

/* The targets whose kernels the project holds, as a text list that the caller owns. */
GPtrArray *survey_targets(const GPtrArray *listing, const json_t *settings);
