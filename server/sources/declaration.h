/* From a job's settings to what its environment must hold. The caller owns what is returned. */
#pragma once

#include "common/project/pin.h"

/* The path that the settings give in place of specs, within the project's folder; or NULL. Borrows. */
const char *declaration_file(const json_t *settings);

/* Whether declaration_read() needs to be told the recipe. */
bool declaration_needs_recipe(const json_t *settings);

/* `file` is the text of that environment.yml, if there is one. */
Declaration *declaration_read(const json_t *settings, const char *recipe, GBytes *file, GError **error);

/* In a checked spec: what follows "CHANNEL::", or all of it; and the spec of that package among `specs`, or NULL.
 * Both borrow. */
const char *spec_without_channel(const char *spec);
const char *spec_find(Words specs, const char *name);
