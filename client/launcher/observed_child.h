/* Runs a program on this machine under the observer, with no sandbox and no privilege. */
#pragma once

#include "common/base/text.h"
#include "common/observe/observer.h"

typedef struct {
    const char *program;
    Words argv, environment;
    GBytes *input; /* NULL to find out whether it reads any */
    void (*note)(const Access *access, void *context);
    void *context;

    /* What came of it. The streams are the caller's; stderr is a terminal where this process's is. */
    GString *streams[2];
    int status; /* as from wait() */
    bool wanted_input;
    bool was_observed; /* otherwise it ran, and this machine forbids reading its calls */
    bool left_others;  /* processes of its own are still running */
} ObservedChild;

/* Fails, with nothing run, where this machine forbids observing. Passes on the signals that end a process. */
bool observed_child_run(ObservedChild *child, GError **error);
