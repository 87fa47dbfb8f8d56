/* What runs on this machine have shown of a compiler that no worker has, so that it can travel with its units.
 *
 * Only those files may be sent as the compiler's, with the headers and libraries in the folders where it found some.
 * The farm has no say in that. There is one such list for each program and language.
 */
#pragma once

#include "client/launcher/launch.h"

/* Adds what a run here has used. */
void own_compiler_learn(const Launch *launch, const Record *record);

/* Sets the launch's `own` and `toolchain`. False until a run here has shown the compiler's files. */
bool own_compiler_choose(Launch *launch);
void own_compiler_free(OwnCompiler *own);

/* For contents, or else for a size or a link's target. */
bool own_compiler_may_send(const OwnCompiler *own, const char *path, bool contents);

/* Adds to text lists: what every run reads, what it only finds, and the folders that it searches for headers. */
void own_compiler_list(const OwnCompiler *own, GPtrArray *read, GPtrArray *found, GPtrArray *search);

/* Adds its PATH and its variables to a unit's request. */
void own_compiler_describe(const OwnCompiler *own, json_t *request);

/* Whether this machine has the locale in which the sandbox would write its messages. */
bool own_compiler_has_locale(void);
