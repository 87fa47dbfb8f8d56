/* The command that a wrapper makes of a call of its compiler. Any thread may call these. */
#pragma once

#include "common/compilers/command_line.h"
#include "common/project/wrapper.h"

typedef struct {
    const Wrapper *wrapper;
    const char *program;
    Words arguments;
    const CommandLine *line; /* of those */
    const char *folder;
} WrapperCall;

typedef struct {
    GPtrArray *command; /* a text list */
    char *kept;         /* a folder that it needs for as long as it runs, or NULL */
    bool names_own_gpus;
} Wrapped;

/* It looks at files, from the current folder, only where the wrapper has patterns. */
Wrapped wrapper_apply(const WrapperCall *call);
void wrapped_clear(Wrapped *wrapped);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Wrapped, wrapped_clear)

bool wrapper_has_patterns(const Wrapper *wrapper);

/* A job's PATH without the plan's folder, so that a compiler finds the helpers that it finds in a unit. NULL for NULL.
 * The caller owns the result. */
char *wrapper_search_path(const char *path);
