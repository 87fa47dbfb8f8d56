#include "client/launcher/invocation.h"

#include "client/launcher/programs.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/file_kind.h"
#include "common/project/plain_call.h"

#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

const Mode mode_local_compiler = {REACH_PROJECT, MATCH_FILES, .is_compiler = true};
const Mode mode_farm_compiler = {REACH_PROJECT, MATCH_TOOL, .is_compiler = true, .stamps_depfiles = true};
const Mode mode_in_job = {REACH_ALL, MATCH_STATE, .is_compiler = true, .has_worker = true};
const Mode mode_run = {REACH_FOLDER, MATCH_TARGET};

bool setting_is_off(const char *variable)
{
    const char *value = g_getenv(variable);
    g_autofree char *word = value ? g_ascii_strdown(value, -1) : NULL;
    return word && g_strv_contains(WORDS("off", "0", "no", "false"), word);
}

bool invocation_may_fall_back(const Invocation *invocation)
{
    return invocation->local && (invocation->mode->has_worker || !setting_is_off("ACCELFARM_FALLBACK"));
}

/* Tools begin their messages with their first word, and find their own files by it. */
GPtrArray *invocation_local_argv(const Invocation *invocation, const char *search_path)
{
    g_autofree char *found = programs_find_along(invocation->argv[0], search_path);
    GPtrArray *argv =
        text_list_of(WORDS(g_strcmp0(found, invocation->local) == 0 ? invocation->argv[0] : invocation->local));
    text_list_extend(argv, invocation->argv + 1);
    return argv;
}

/* A job's units have the job's own locales, so it need not load one to see whether it is there. */
static bool has_utf8(const Invocation *invocation)
{
    if (invocation->mode->has_worker && g_strcmp0(g_getenv("LC_ALL"), "C.UTF-8") == 0)
        return true;
    locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    bool utf8 = locale && g_str_equal(nl_langinfo_l(CODESET, locale), "UTF-8");
    if (locale)
        freelocale(locale);
    return utf8;
}

/* The variables that reach a tool. All of them are part of its key; it gets no others. */
static GHashTable *read_variables(const Invocation *invocation, const Traits *traits)
{
    GHashTable *variables = command_line_variables(traits, (Words)environ);
    /* Of the locale, only its character set shows in a compiler's messages. The farm may lack the locale itself. */
    bool utf8 = has_utf8(invocation);
    g_hash_table_insert(variables, g_strdup("LC_ALL"), g_strdup(utf8 ? "C.UTF-8" : "C"));

    /* Compilers take it for the folder's name, but only if it is absolute and leads there. */
    g_autofree char *logical = g_get_current_dir();
    if (*logical == '/' && !g_str_equal(logical, invocation->directory))
        g_hash_table_insert(variables, g_strdup("PWD"), g_steal_pointer(&logical));
    /* The farm's own programs must not load this machine's libraries. A compiler that is installed here keeps caches in
     * the real home folder, and runs here if it needs them. */
    if (!invocation->local) {
        g_hash_table_remove(variables, "LD_LIBRARY_PATH");
        g_hash_table_insert(variables, g_strdup("HOME"), g_strdup(UNIT_TMP));
    }
    return variables;
}

static Terminal *read_terminal(void)
{
    struct winsize window = {0};
    if (!isatty(STDERR_FILENO))
        return NULL;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    Terminal *terminal = shape_new(&terminal_shape);
    *terminal = (Terminal){g_strdup(g_getenv("TERM")), g_strdup(g_getenv("COLUMNS"))};
    if (!terminal->columns && window.ws_col)
        terminal->columns = g_strdup_printf("%u", window.ws_col);
    return terminal;
}

static char *find_marked_project(const char *start)
{
    g_autofree char *folder = g_strdup(start);
    for (char *end = strchr(folder, '\0'); end > folder; *(end = strrchr(folder, '/')) = '\0') {
        g_autofree char *marker = path_join(folder, ROOT_MARKER);
        if (access(marker, F_OK) == 0)
            return fs_real_path(folder);
    }
    return NULL;
}

/* It goes first, so that the command's own maps win. One that takes in the whole project stands alone. */
static void add_prefix_map(Invocation *invocation, const char *given)
{
    const CommandLine *line = invocation->line;
    const char *source = NULL;
    list_each (const Argument, argument, line->arguments)
        source = argument->is_operand && file_is_source(argument->text) ? argument->text : source;
    if (!source || !invocation->mode->is_compiler || invocation->mode->has_worker || !traits_knows(invocation->tool))
        return;
    /* An entry of a compilation database would repeat the map. */
    list_each (const Argument, argument, line->arguments)
        if (argument->means & MEANS_SIDE_OUTPUT && argument->means & MEANS_BUILDS_PATHS_IN)
            return;
    g_autofree char *path = g_canonicalize_filename(source, invocation->directory), *folder = g_path_get_dirname(path);
    invocation->project = invocation->project ? invocation->project : find_marked_project(folder);
    list_each (const Argument, argument, invocation->project ? line->arguments : NULL)
        if (argument->means & MEANS_PREFIX_MAP &&
            strncmp(invocation->project, argument->text, strcspn(argument->text, "=")) == 0)
            return;
    g_autofree char *spelled = given ? g_canonicalize_filename(given, NULL) : NULL;
    invocation->words = text_list_of(WORDS(invocation->argv[0]));
    strv_each (name, WORDS(invocation->project, g_strcmp0(spelled, invocation->project) != 0 ? spelled : NULL)) {
        g_autofree char *map = g_strconcat(name, "=" ROOT_NAME, NULL);
        traits_ask(line->traits, invocation->words, ASK_FILE_PREFIX, map);
    }
    if (invocation->words->len == 1)
        return;
    text_list_extend(invocation->words, invocation->argv + 1);
    invocation->argv = text_list_words(invocation->words);
    CommandLine *whole = command_line_parse(line->traits, invocation->argv + 1, invocation->variables, true);
    command_line_free(invocation->line);
    invocation->line = whole;
}

static void choose_mode(Invocation *invocation, const Mode *given)
{
    const char *toolchain = g_getenv("ACCELFARM_TOOLCHAIN");
    bool may_be_local = given ? given->is_compiler : (!toolchain || !*toolchain) && !g_getenv(ENVIRONMENT_TOOLCHAINS);
    g_autofree char *found = may_be_local ? programs_find(invocation->argv[0]) : NULL;
    invocation->mode = given ? given : found ? &mode_local_compiler : &mode_farm_compiler;
    invocation->local = found && !given ? programs_see_through(found) : g_steal_pointer(&found);
    invocation->tool = path_name(invocation->local ? invocation->local : invocation->argv[0]);
}

Invocation *invocation_new(Words argv, const Mode *mode, GError **error)
{
    g_autoptr(Invocation) invocation = g_new(Invocation, 1);
    *invocation = (Invocation){.argv = argv, .directory = getcwd(NULL, 0), .links = shape_map_new()};
    choose_mode(invocation, mode);
    const char *root = invocation->mode->has_worker ? NULL : g_getenv("ACCELFARM_ROOT");
    invocation->project = root && *root ? fs_real_path(root) : NULL;
    if (root && *root && (!invocation->project || g_str_equal(invocation->project, "/")))
        return fail_null(error, FARM_ERROR_INVALID, "ACCELFARM_ROOT: '%s' is not a project's folder", root);
    if (!invocation->directory)
        return invocation->local || fail(error, FARM_ERROR_INVALID, "the current folder no longer exists")
                   ? g_steal_pointer(&invocation)
                   : NULL;
    const Traits *traits = invocation->mode->is_compiler ? traits_of(invocation->tool) : &traits_any_command;
    invocation->variables = read_variables(invocation, traits);
    invocation->terminal = read_terminal();
    invocation->line = command_line_parse(traits, argv + 1, invocation->variables, true);
    invocation->exact = traits->edits_in_place;
    add_prefix_map(invocation, root && *root ? root : NULL);
    return g_steal_pointer(&invocation);
}

void invocation_free(Invocation *invocation)
{
    g_free(invocation->local);
    g_free(invocation->directory);
    g_free(invocation->project);
    g_clear_pointer(&invocation->words, g_ptr_array_unref);
    g_clear_pointer(&invocation->variables, g_hash_table_unref);
    shape_unref(invocation->terminal);
    g_clear_pointer(&invocation->line, command_line_free);
    g_bytes_unref(invocation->input);
    g_hash_table_unref(invocation->links);
    g_free(invocation);
}

bool invocation_read_input(Invocation *invocation, GError **error)
{
    invocation->input = fs_read_fd(STDIN_FILENO, "stdin", GIB, error);
    return invocation->input;
}

UnitCommand *invocation_command(const Invocation *invocation, const char *program)
{
    mode_t mask = umask(0);
    umask(mask);
    UnitCommand *command =
        plain_call_command(invocation->line, program, invocation->argv, invocation->directory, invocation->variables);
    command->links = g_hash_table_size(invocation->links) > 0 ? g_hash_table_ref(invocation->links) : NULL;
    command->new_mode = invocation->exact ? ACCESSPERMS & ~mask : 0;
    command->exact = invocation->exact;
    command->compiler = invocation->exact && invocation->mode->is_compiler;
    if (invocation->input)
        command->input = digest_of(g_bytes_get_data(invocation->input, NULL), g_bytes_get_size(invocation->input));
    return command;
}
