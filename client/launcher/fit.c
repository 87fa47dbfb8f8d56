#include "client/launcher/fit.h"

#include "client/launcher/own_compiler.h"
#include "client/launcher/programs.h"
#include "client/launcher/this_cpu.h"
#include "client/launcher/toolchains.h"
#include "client/launcher/variables.h"
#include "common/base/path.h"
#include "common/observe/explain.h"
#include "common/observe/holds.h"

#include <string.h>

#define OWN_FOLDER "/proc/self/cwd"

const char fit_native_reason[] =
    "'native' means this machine's hardware, which the farm cannot see; name an architecture";

char *fit_command(const Launch *launch, const char **counter)
{
    const Invocation *invocation = launch->invocation;
    *counter = invocation->line->means & MEANS_NATIVE ? "cpu" : "outside";
    if (invocation->line->means & MEANS_NATIVE)
        return g_strdup(fit_native_reason);
    strv_each (argument, invocation->argv)
        if (strstr(argument, "/dev/fd/") || (strstr(argument, "/proc/self/") && !strstr(argument, OWN_FOLDER)))
            return g_strdup_printf("'%s' exists only in this process; give the compiler a file", argument);
    list_each (const Name, name, launch->names)
        if (S_ISFIFO(name->type) && !g_str_has_prefix(name->spelled, "/dev/std"))
            return g_strdup_printf("'%s' is a pipe; give the compiler a file", name->spelled);
    const char *folder = g_hash_table_lookup(invocation->variables, "PWD");
    if (invocation->local && folder && path_any_holds(WORDS("/proc", "/dev/fd"), folder) &&
        !g_str_equal(folder, OWN_FOLDER))
        return g_strdup_printf("PWD is '%s', which exists only on this machine", folder);
    return NULL;
}

static bool is_callers(const char *path, const void *launch)
{
    return policy_is_callers(((const Launch *)launch)->policy, path);
}

/* A compiler that runs "as" gets whichever the caller's PATH finds first. */
bool fit_finds(const Seen *seen, const void *launch)
{
    const Invocation *invocation = ((const Launch *)launch)->invocation;
    bool nowhere = g_str_equal(seen->value, SEEN_NOWHERE);
    bool vendors = !nowhere && invocation->line->traits->searches_own_folder &&
                   !g_strv_contains(WORDS("/usr/bin", "/bin"), seen->folder);
    if (!invocation->local || vendors || g_str_equal(seen->name, invocation->tool))
        return true;
    g_autofree char *path = seen_path(seen);
    g_autofree char *found = programs_find(seen->name);
    return nowhere ? !found : found && (g_str_equal(found, path) || programs_are_same(found, path));
}

bool fit_observation_holds(const Launch *launch, const GArray *seen, GArray *differences, GHashTable *links)
{
    const Mode *mode = launch->invocation->mode;
    CallersFs fs = {launch->memo, mode->match == MATCH_FILES, mode->reach == REACH_FOLDER, is_callers, fit_finds,
                    launch};
    return observation_holds(seen, &fs, differences, links);
}

bool fit_holds(const Launch *launch, const Record *record, GArray *differences, GHashTable *links)
{
    return record->command_length == strlen(launch->command_text) &&
           memcmp(record->command, launch->command_text, record->command_length) == 0 &&
           fit_observation_holds(launch, record->seen, differences, links);
}

bool fit_may_serve(const Launch *launch, const Record *record)
{
    const UnitResult *result = record->result;
    bool silent = !*result->streams[1].hex && launch->invocation->mode->is_compiler;
    bool is_local = unit_is_callers_compiler(result) && g_str_equal(result->toolchain->name, UNIT_LOCAL);
    g_autofree char *cpu = is_local && result->toolchain->stamp ? this_cpu_digest() : NULL;
    return (silent || terminal_equal(result->terminal, launch->invocation->terminal)) && !result->uncached &&
           toolchains_vouch_for(launch, result->toolchain) && (!cpu || g_str_equal(cpu, result->toolchain->stamp));
}

bool fit_reusable(const Launch *launch, const Record *record, GHashTable *links)
{
    return fit_may_serve(launch, record) && fit_holds(launch, record, NULL, links);
}

/* A link with LTO asks make for more processors, and warns if it cannot. */
static bool misses_the_jobserver(const Launch *launch, const Record *record)
{
    if (!g_getenv("MAKEFLAGS") || !*record->result->streams[1].hex)
        return false;
    array_each (const Seen, seen, record->seen)
        if (seen_is_read(seen->kind) && traits_uses_jobserver(seen->name))
            return true;
    return launch->invocation->line->means & MEANS_JOBSERVER;
}

char *fit_result(const Launch *launch, const Record *record)
{
    const char *uncached = record->result->uncached ? record->result->uncached : "";
    if (!launch->invocation->local)
        return NULL;
    if (g_str_equal(uncached, "unobserved"))
        return g_strdup(explain_uncached(uncached));
    if (g_str_equal(uncached, "clock") && launch->invocation->line->traits->edits_in_place)
        return g_strdup("it records its files' times and owners");
    if (misses_the_jobserver(launch, record))
        return g_strdup("it uses make's jobserver");
    if (*record->result->streams[1].hex && g_str_equal(record->result->toolchain->name, UNIT_OWN) &&
        !own_compiler_has_locale())
        return g_strdup("its messages depend on this machine's locale");
    g_autofree char *variable = variables_find_difference(launch, record);
    return variable ? g_strdup_printf("%s may read the variable %s",
                                      record->result->programs ? *record->result->programs : "it", variable)
                    : NULL;
}
