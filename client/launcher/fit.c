#include "client/launcher/fit.h"

#include "client/launcher/programs.h"
#include "client/launcher/toolchains.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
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
static bool finds(const Seen *seen, const void *launch)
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

bool fit_holds(const Launch *launch, const Record *record, GArray *differences, GHashTable *links)
{
    const Mode *mode = launch->invocation->mode;
    CallersFs fs = {launch->memo,
                    launch->invocation->root,
                    mode->match == MATCH_FILES,
                    mode->reach == REACH_FOLDER,
                    is_callers,
                    finds,
                    launch};
    return record->command_length == strlen(launch->command_text) &&
           memcmp(record->command, launch->command_text, record->command_length) == 0 &&
           observation_holds(record->seen, &fs, differences, links);
}

bool fit_reusable(const Launch *launch, const Record *record, GHashTable *links)
{
    const UnitResult *result = record->result;
    bool silent = !*result->streams[1].hex && launch->invocation->mode->is_compiler;
    return (silent || terminal_equal(result->terminal, launch->invocation->terminal)) && !result->uncached &&
           toolchains_vouch_for(launch, result->toolchain) && fit_holds(launch, record, NULL, links);
}

/* Those that are set here and do not reach the sandbox, as a pattern; or NULL. A short name counts only after '$'. */
static GRegex *withheld_variables(const Invocation *invocation)
{
    g_autoptr(GString) pattern = g_string_new(NULL);
    g_auto(GStrv) names = g_listenv();
    strv_each (name, names)
        if (*name && !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")] &&
            !g_hash_table_contains(invocation->variables, name) &&
            !g_strv_contains(WORDS("PATH", "PWD", "TMPDIR", "_"), name))
            g_string_append_printf(pattern, "|%s%s\\b", strlen(name) < 3 ? "\\$\\{?" : "\\b", name);
    return pattern->len > 0 ? g_regex_new(pattern->str + 1, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL) : NULL;
}

/* A program of the caller's may run a script that it only reads, so all but sources and objects are searched. */
static char *find_withheld_variable(const Launch *launch, const Record *record)
{
    Words programs = (Words)record->result->programs;
    g_autoptr(GRegex) pattern = programs ? withheld_variables(launch->invocation) : NULL;
    array_each (const Seen, seen, record->seen) {
        g_autofree char *path = pattern && seen_is_input(seen) ? seen_path(seen) : NULL;
        if (!path || (file_is_input(path) && !g_strv_contains(programs, path)))
            continue;
        g_autofree char *local = invocation_to_local(launch->invocation, path);
        g_autoptr(GBytes) text = fs_read_file(AT_FDCWD, local, GIB, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        if (!text || g_bytes_get_size(text) == 0 ||
            !g_regex_match_full(pattern, g_bytes_get_data(text, NULL), (gssize)g_bytes_get_size(text), 0, 0, &match,
                                NULL))
            continue;
        g_autofree char *variable = g_match_info_fetch(match, 0);
        return g_strdup_printf("%s may read the variable %s", local, variable + strspn(variable, "${"));
    }
    return NULL;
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
    return find_withheld_variable(launch, record);
}
