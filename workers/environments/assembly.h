/* Puts an environment's root together, in these steps. A FARM_ERROR_INVALID is the environment's own fault. */
#pragma once

#include "common/content/store.h"
#include "common/project/environment.h"
#include "workers/environments/root_writer.h"

/* Lays one of an image's layers over those before it. */
bool layer_apply(RootWriter *writer, Store *store, const char *digest, GError **error);

/* Installs all packages into ENVIRONMENT_CONDA, on several threads. Their scripts have not run yet. */
bool packages_install(RootWriter *writer, Store *store, const GPtrArray *packages, GError **error);

/* Adds what every sandbox and every job takes for granted, and what a root of packages alone lacks. */
bool skeleton_add(RootWriter *writer, const Environment *environment, GError **error);
