#include "client/launcher/fit.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/explain.h"

#include <string.h>

#define OWN_FOLDER "/proc/self/cwd"

const char fit_native_reason[] =
    "'native' means this machine's hardware, which the farm cannot see; name an architecture";

static bool means_native(const char *previous, const char *argument)
{
    if (g_str_has_suffix(argument, "=native"))
        return strstr(argument, "arch") || strstr(argument, "-mtune") || strstr(argument, "-mcpu");
    return g_str_equal(argument, "-xHost") || (g_str_equal(argument, "native") && strstr(previous, "-arch"));
}

char *fit_command(const Launch *launch, const char **counter)
{
    const Invocation *invocation = launch->invocation;
    const char *previous = "";
    strv_each (argument, invocation->argv) {
        *counter = means_native(previous, argument) ? "cpu" : "outside";
        if (g_str_equal(*counter, "cpu"))
            return g_strdup(fit_native_reason);
        if (strstr(argument, "/dev/fd/") || (strstr(argument, "/proc/self/") && !strstr(argument, OWN_FOLDER)))
            return g_strdup_printf("'%s' exists only in this process; give the compiler a file", argument);
        previous = argument;
    }
    for (unsigned i = 0; i < launch->names->len; i++) {
        const Name *name = launch->names->pdata[i];
        if (S_ISFIFO(name->type) && !g_str_has_prefix(name->spelled, "/dev/std"))
            return g_strdup_printf("'%s' is a pipe; give the compiler a file", name->spelled);
    }
    const char *folder = json_text_or(invocation->variables, "PWD", "");
    if (invocation->local && path_any_holds(WORDS("/proc", "/dev/fd"), folder) && !g_str_equal(folder, OWN_FOLDER))
        return g_strdup_printf("PWD is '%s', which exists only on this machine", folder);
    return NULL;
}

/* Those that are set here and do not reach the sandbox, as a pattern; or NULL. A short name counts only after '$'. */
static GRegex *withheld_variables(const Invocation *invocation)
{
    g_autoptr(GString) pattern = g_string_new(NULL);
    g_auto(GStrv) names = g_listenv();
    strv_each (name, names)
        if (*name && !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")] &&
            !json_object_get(invocation->variables, name) &&
            !g_strv_contains(WORDS("PATH", "PWD", "TMPDIR", "_"), name))
            g_string_append_printf(pattern, "|%s%s\\b", strlen(name) < 3 ? "\\$\\{?" : "\\b", name);
    return pattern->len > 0 ? g_regex_new(pattern->str + 1, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL) : NULL;
}

/* A program of the caller's may run a script that it only reads, so all but sources and objects are searched. */
static char *find_withheld_variable(const Launch *launch, const Record *record)
{
    const json_t *programs = json_object_get(record->result, "programs");
    g_autoptr(GRegex) pattern = programs ? withheld_variables(launch->invocation) : NULL;
    for (unsigned i = 0; pattern && i < record->seen->len; i++) {
        const Seen *seen = &g_array_index(record->seen, Seen, i);
        g_autofree char *path = seen_is_read(seen->kind) && !seen->toolchain ? seen_path(seen) : NULL;
        if (!path || (names_is_input(path) && !json_has_word(programs, path)))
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
    if (!g_getenv("MAKEFLAGS") || !json_text(record->result, "stderr"))
        return false;
    for (unsigned i = 0; i < record->seen->len; i++) {
        const Seen *seen = &g_array_index(record->seen, Seen, i);
        if (seen_is_read(seen->kind) && g_str_equal(seen->name, "lto-wrapper"))
            return true;
    }
    return invocation_has(launch->invocation, WORDS("--jobserver", "-jobserver"));
}

char *fit_result(const Launch *launch, const Record *record)
{
    const char *uncached = json_text_or(record->result, "uncached", "");
    if (!launch->invocation->local)
        return NULL;
    if (g_str_equal(uncached, "unobserved"))
        return g_strdup(explain_uncached(uncached));
    if (g_str_equal(uncached, "clock") && invocation_edits_in_place(launch->invocation))
        return g_strdup("it records its files' times and owners");
    if (misses_the_jobserver(launch, record))
        return g_strdup("it uses make's jobserver");
    return find_withheld_variable(launch, record);
}
