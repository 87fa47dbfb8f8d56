/* Runs a program in a child that can be ended. Any thread may call this. */
#pragma once

#include "common/base/latch.h"
#include "common/base/text.h"

typedef struct {
    Words arguments;      /* the first is looked up in PATH */
    Words environment;    /* NULL for this process's */
    const char *input;    /* may be NULL */
    int64_t limit;        /* of what it may print */
    int64_t deadline;     /* on the monotonic clock; 0 for none */
    const Latch *cancel;  /* may be NULL */
    const char *folder;   /* NULL for this process's */
    int64_t largest_file; /* that it may write; 0 for any */
} Child;

/* What it printed, also where it failed. Only then is `*complaint` set, to one line from its stderr. The caller owns
 * both. Passing the deadline is FARM_ERROR_SOURCE. */
GBytes *child_run(const Child *child, char **complaint, GError **error);
