/* Runs micromamba and skopeo, which see none of the settings of the daemon's user. This blocks, within the visit's
 * deadline. */
#pragma once

#include "server/sources/access.h"

/* As child_run(). `home` is a folder for it to write in, and `variables` may be NULL. Where the program is not
 * installed, the error says how to get it. */
GBytes *tool_run(const Visit *visit, const char *home, Words arguments, Words variables, char **complaint,
                 GError **error);
