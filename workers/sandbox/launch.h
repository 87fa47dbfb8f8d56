/* Starts bubblewrap, after giving up root. Any thread may call these; a Launched belongs to one. */
#pragma once

#include "common/base/text.h"

#include <sys/types.h>

/* Call once, before any thread starts. */
void sandbox_init_process(void);

/* Who sandboxes run as, seen from outside. */
uid_t sandbox_user(void);

/* Makes a file or folder that the worker created belong to the user that sandboxes run as. Follows no link. */
bool sandbox_give(int at, const char *name, GError **error);

typedef enum {
    STDERR_PIPE,
    STDERR_MERGED, /* with stdout, in order */
    STDERR_TERMINAL,
} ErrorStream;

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

/* The portable archive's own bubblewrap, staged likewise; or else the name to look up in PATH. */
char *launch_find_bwrap(GPtrArray *staged);

/* The caller closes the descriptors with launched_close(), also after a failure. */
bool launch(Words argv, const GPtrArray *staged, ErrorStream errors, Launched *launched, GError **error);
void launched_close(Launched *launched);
