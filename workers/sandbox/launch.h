/* Starts bubblewrap, after giving up root. For the files of this folder. */
#pragma once

#include "workers/sandbox/sandbox.h"

typedef struct {
    GPid pid;
    int output[2]; /* the command's stdout and stderr; the second is -1 where they are merged */
    int status;    /* bubblewrap's reports, one JSON object per line */
} Launched;

/* The descriptors that bubblewrap inherits. */
#define LAUNCH_STATUS_FD "3"
#define LAUNCH_FILTER_FD "4"

/* The path under which bubblewrap can reach `source`; it is noted in `staged`, a text list, where that takes work.
 * The caller owns the result. */
char *launch_stage(GPtrArray *staged, const char *source);

bool launch(Words argv, const GPtrArray *staged, const Command *command, Launched *launched, GError **error);
