/* Runs micromamba and skopeo, which see none of the settings of the daemon's user. This blocks, within the visit's
 * deadline. */
#pragma once

#include "server/sources/access.h"

typedef struct {
    Words arguments;
    const char *home;     /* a folder for it to run and write in */
    Words variables;      /* may be NULL */
    int64_t largest_file; /* as in Child */
} Tool;

/* As child_run(). Where the program is not installed, the error says how to get it. */
GBytes *tool_run(const Visit *visit, const Tool *tool, char **complaint, GError **error);
