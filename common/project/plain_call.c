#include "common/project/plain_call.h"

bool plain_call_fits(const CommandLine *line)
{
    return !(line->means & (MEANS_STDIN | MEANS_JOBSERVER | MEANS_NATIVE));
}

UnitCommand *plain_call_command(const CommandLine *line, const char *program, Words argv, const char *directory,
                                GHashTable *variables)
{
    UnitCommand *command = shape_new(&unit_command_shape);
    *command = (UnitCommand){command_line_without_threads(line->traits, program, argv), g_strdup(directory),
                             shape_map_new(), .timed = line->means & MEANS_TIMED};
    map_each (name, value, variables)
        if (!g_str_equal(name, "PWD") || !g_str_equal(value, directory))
            g_hash_table_insert(command->env, g_strdup(name), g_strdup(value));
    return command;
}
