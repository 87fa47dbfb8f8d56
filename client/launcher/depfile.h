/* Makes a compiler's list of dependencies fit this machine. */
#pragma once

#include "client/launcher/names.h"

/* Whether the command's flags have it write such a list to `path`, or for NULL to stdout. */
bool depfile_is(const CommandLine *line, const GPtrArray *names, const char *path);

/* Maps ACCELFARM_ROOT back. Given a `stamp`, puts that file in place of the headers that exist only on the farm:
 * otherwise make would stop, and ninja would rebuild for ever. The caller owns the result. */
GString *depfile_adapt(const Invocation *invocation, GBytes *text, const char *stamp);
