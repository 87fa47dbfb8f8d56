/* What the launcher and a job's worker must agree on, so that the worker can serve a hit in the launcher's place. Any
 * thread may call these. */
#pragma once

#include "common/compilers/command_line.h"
#include "common/observe/record.h"

/* False where the result depends on more of the caller than its words, its folder and its variables. */
bool plain_call_fits(const CommandLine *line);

/* The command for `argv`, with `program` as its first word. `line` is that of the rest. The caller owns the result. */
UnitCommand *plain_call_command(const CommandLine *line, const char *program, Words argv, const char *directory,
                                GHashTable *variables);
