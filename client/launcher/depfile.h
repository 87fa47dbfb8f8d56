/* Makes a compiler's list of dependencies fit this machine. */
#pragma once

#include "client/launcher/kin.h"

/* Whether the command's flags have it write such a list to `path`, or for NULL to stdout. */
bool depfile_is(const CommandLine *line, const GPtrArray *names, const char *path);

/* What the compiler would write for one command, from what it wrote for its kin; or NULL. The caller owns it. */
char *depfile_move(const char *text, const Traits *traits, const Kin *then, const Kin *now);

/* Puts the file `stamp` in place of the headers that exist only on the farm: otherwise make would stop, and ninja would
 * rebuild for ever. The caller owns the result. */
GString *depfile_adapt(GBytes *text, const char *stamp);
