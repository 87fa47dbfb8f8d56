/* The compilers that a project's own build system sees: scripts on the PATH that add the job's flags.
 *
 * A Makefile that sets its own CFLAGS still gets the target's code generation this way. The launcher does the work.
 */
#pragma once

#include "workers/job/job.h"

/* Gives a compiler and its flags for files with those settings, as a text list that the caller owns; or NULL. */
typedef GPtrArray *(*WrapperCommand)(const Job *job, const JobSettings *settings, const char *language, GError **error);

/* Writes the wrapper for one language, and points `variable` at it. With a NULL `name`, it has its compiler's. */
bool wrappers_write(Job *job, const char *variable, const char *name, const char *language, WrapperCommand command,
                    GError **error);

/* Whether `build_type` is left to the wrappers, because the recipe has no notion of it. */
bool wrappers_set_build_type(const Job *job);

/* Those for CC and CXX. */
bool wrappers_write_host(Job *job, GError **error);
