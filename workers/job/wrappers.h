/* Puts the launcher in the place of each compiler that a job can find; see common/project/wrapper.h.
 *
 * So a Makefile that sets its own CFLAGS, or names /usr/bin/gcc, still gets the target's code generation, and its
 * compiles are units.
 */
#pragma once

#include "workers/job/job.h"

/* Writes the wrappers into the plan. The job's `defines`, `includes` and `link` must be set. */
bool wrappers_write(Job *job, GError **error);

/* Mounts them. Call it once the toolchain and the plan are mounted. */
void wrappers_mount(const Job *job, Sandbox *sandbox);

/* Whether the recipe tells the build nothing, and so leaves all settings to the wrappers; and whether it leaves them
 * `build_type`. */
bool wrappers_set_everything(const Job *job);
bool wrappers_set_build_type(const Job *job);
