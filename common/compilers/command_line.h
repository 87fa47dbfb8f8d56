/* A compiler's command, read with its traits. A wrong reading costs a round on the farm or a refusal, and never gives a
 * wrong result. Any thread may call these. */
#pragma once

#include "common/compilers/traits.h"

/* A flag's value, or a word that is no flag. */
typedef struct {
    Meaning means;   /* of its flag; 0 where that is unknown, or there is none */
    bool is_operand; /* a whole argument, which no flag takes */
    char text[];
} Argument;

typedef struct {
    const Traits *traits;
    Meaning means;        /* all that its flags and variables mean */
    GPtrArray *arguments; /* of Argument */
    Mark marks;           /* of all its words */
} CommandLine;

/* `variables` maps the names of those that the tool reads to their values, and may be NULL. With `reads_files`,
 * response files are read from the current folder. The caller owns the result. */
CommandLine *command_line_parse(const Traits *traits, Words arguments, GHashTable *variables, bool reads_files);
void command_line_free(CommandLine *line);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CommandLine, command_line_free)

/* The last value of a flag with one of those meanings, or NULL. Borrows. */
const char *command_line_value(const CommandLine *line, Meaning means);

/* Those of a list of NAME=VALUE that the tool reads, as a map that the caller owns. */
GHashTable *command_line_variables(const Traits *traits, Words settings);
/* The command without its `thread_flags`, and with `program` first. The caller owns the result. */
GStrv command_line_without_threads(const Traits *traits, const char *program, Words argv);
