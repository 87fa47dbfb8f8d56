/* Starts bubblewrap, after giving up root. For the files of this folder. */
#pragma once

#include "workers/sandbox/sandbox.h"

typedef struct {
    GPid pid;      /* 0 once it has been reaped */
    int output[2]; /* the command's stdout and stderr; the second is -1 where they are merged */
    int status;    /* bubblewrap's reports, one JSON object per line */
    int input;     /* the file that is the command's stdin */
    int socket;    /* these two are as in entry.h */
    int orders;
} Launched;

#define LAUNCHED_NOTHING ((Launched){0, {-1, -1}, -1, -1, -1, -1})

/* The path under which bubblewrap can reach `source`; it is noted in `staged`, a text list, where that takes work.
 * The caller owns the result. */
char *launch_stage(GPtrArray *staged, const char *source);

/* The caller closes the descriptors with launched_close(), also after a failure. */
bool launch(Words argv, const GPtrArray *staged, ErrorStream errors, Launched *launched, GError **error);
void launched_close(Launched *launched);
