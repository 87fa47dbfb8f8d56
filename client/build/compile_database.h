/* A job's compile_commands.json, for an editor on this machine. */
#pragma once

#include "common/net/api.h"

/* Writes it to OUT/NAME.build/, which stands in for the job's $BUILD and also gets the headers that were generated
 * there. `sources` takes the place of $SRC. Does nothing where the job has none, where it is there already, or where
 * `sources` has none of its files. The job's name must have been checked. */
bool compile_database_install(Api *api, const json_t *job, const char *out, const char *sources, GError **error);
