/* Writes a folder's accelfarm.lock. */
#pragma once

#include "client/build/project.h"

/* Sets `*changed`. Writes nothing where the project's lock has that text already. */
bool pins_write(const Project *project, json_t *lock, bool *changed, GError **error);

/* Pins those of the jobs' environments that the lock lacks, and says so. A folder that cannot be written to is worth
 * only a warning. */
void pins_add_environments(const Project *project, const json_t *jobs);
