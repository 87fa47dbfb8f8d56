/* Runs the git program in a child that can be ended. Any thread may call these. The caller owns what is returned. */
#pragma once

#include "common/base/latch.h"
#include "common/base/text.h"

/* The longest that a farm may be told to wait for git servers, and so how long a client waits for the farm. */
#define MAX_GIT_SECONDS 3600

typedef struct {
    const char *folder;
    Words environment;   /* NULL for this process's */
    int64_t deadline;    /* on the monotonic clock; 0 for none */
    const Latch *cancel; /* may be NULL */
} GitProgram;

/* What git printed. `input` may be NULL. If git fails, the error is FARM_ERROR_SOURCE and holds its complaint. */
GBytes *git_program_run(const GitProgram *git, Words arguments, const char *input, GError **error);

/* The same as text, without the last line break. */
char *git_program_text(const GitProgram *git, Words arguments, GError **error);
