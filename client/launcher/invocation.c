#include "client/launcher/invocation.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/observation.h"

#include <fnmatch.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MAX_FORWARDING_SCRIPT (4 * KIB)
#define MAX_FORWARDS 8

/* The variables that reach a tool. All of them are part of its key; it gets no others. */
static const struct {
    const char *tools;
    Words names;
} passed_variables[] = {
    {"*", WORDS("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH",
                "GCC_*", "TERM_URLS", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "SOURCE_DATE_EPOCH", "TZ",
                "LD_RUN_PATH", "LD_LIBRARY_PATH", "LDEMULATION", "GNUTARGET", "COLLECT_NO_DEMANGLE", "CCC_*", "CLANG_*",
                "NO_COLOR", "TZDIR", "OBJCPLUS_INCLUDE_PATH", "CXX_MODULE_MAPPER", "LPATH", "POSIXLY_CORRECT",
                "CC_PRINT_*", "CC_LOG_*", "RC_DEBUG_*", "SDKROOT", "*_DEPLOYMENT_TARGET", "LLD_*", "MOLD_*")},
    {"nvcc", WORDS("NVCC_*", "PTXAS_FLAGS", "CUDAFE_FLAGS", "CICC_FLAGS", "NVVM_*", "INCLUDES", "SYSTEM_INCLUDES",
                   "LIBRARIES")},
    {"ocloc", WORDS("IGC_*")},
    {"ic*x", WORDS("IGC_*", "SYCL_*", "ICX*", "ICPX*")},
};

bool setting_is_off(const char *variable)
{
    const char *value = g_getenv(variable);
    g_autofree char *word = value ? g_ascii_strdown(value, -1) : NULL;
    return word && g_strv_contains(WORDS("off", "0", "no", "false"), word);
}

bool invocation_may_fall_back(const Invocation *invocation)
{
    return invocation->local && (invocation->mode == MODE_IN_JOB || !setting_is_off("ACCELFARM_FALLBACK"));
}

static bool is_launcher(const char *path)
{
    struct stat status;
    g_autofree char *real = lstat(path, &status) == 0 && S_ISLNK(status.st_mode) ? fs_real_path(path) : NULL;
    return real && g_strv_contains(WORDS("accelfarm", "ccache", "sccache", "distcc", "icecc"), path_name(real));
}

static bool is_program(const char *path)
{
    return access(path, X_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

static GStrv search_path(void)
{
    return g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "/usr/bin:/bin", ":", -1);
}

char *invocation_find_program(const char *name)
{
    g_auto(GStrv) folders = search_path();
    strv_each (folder, folders) {
        g_autofree char *path = path_join(*folder ? folder : ".", name);
        if (is_program(path) && !is_launcher(path))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* The whole of a script that can only run one program with the same arguments: a shell, comments, and that call. */
#define COMMENTS "(?:[ \\t]*(?:#[^\\n]*)?\\n)*"
#define FORWARDING_SCRIPT                                                                                              \
    "\\A#! ?(?:/usr/bin/env |/usr/bin/|/bin/)(?:ba|da)?sh(?: -e)? *\\n" COMMENTS                                       \
    "[ \\t]*(?:exec[ \\t]+)?([\"']?)(?<program>/[A-Za-z0-9_./+@-]+)\\1[ \\t]+\"\\$(?:@|\\{@\\})\"[ \\t]*"              \
    "(?:\\n" COMMENTS ")?\\z"

static char *forwarded_program(const char *path)
{
    struct stat status;
    bool is_small = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_FORWARDING_SCRIPT;
    g_autoptr(GBytes) script = is_small ? fs_read_file(AT_FDCWD, path, MAX_FORWARDING_SCRIPT, NULL) : NULL;
    /* bash runs that file first, and it may do anything. */
    if (!script || g_bytes_get_size(script) == 0 || g_getenv("BASH_ENV"))
        return NULL;
    g_autoptr(GRegex) pattern = g_regex_new(FORWARDING_SCRIPT, G_REGEX_RAW | G_REGEX_NEWLINE_LF, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_regex_match_full(pattern, g_bytes_get_data(script, NULL), (gssize)g_bytes_get_size(script), 0, 0, &match, NULL);
    g_autofree char *program = g_match_info_matches(match) ? g_match_info_fetch_named(match, "program") : NULL;
    return program && is_program(program) && !is_launcher(program) ? g_steal_pointer(&program) : NULL;
}

static char *see_through(const char *path)
{
    char *program = g_strdup(path), *next;
    for (int depth = 0; depth < MAX_FORWARDS && (next = forwarded_program(program)); depth++) {
        g_free(program);
        program = next;
    }
    return program;
}

bool invocation_same_program(const char *path, const char *other)
{
    g_autofree char *one = see_through(path), *another = see_through(other);
    struct stat first, second;
    return stat(one, &first) == 0 && stat(another, &second) == 0 && first.st_ino == second.st_ino &&
           first.st_dev == second.st_dev;
}

char *invocation_path_without_shims(const char *name)
{
    g_auto(GStrv) folders = search_path();
    g_autoptr(GPtrArray) kept = text_list_new();
    strv_each (folder, folders) {
        g_autofree char *path = path_join(folder, name);
        if (!is_launcher(path) || g_str_has_prefix(folder, "/usr/bin") || g_str_equal(folder, "/usr/local/bin"))
            g_ptr_array_add(kept, g_strdup(folder));
    }
    return text_join(":", text_list_words(kept));
}

static void replace_folder(GString *text, const char *folder)
{
    size_t length = strlen(folder);
    for (char *at = text->str; (at = strstr(at, folder));) {
        size_t start = (size_t)(at - text->str), word = start;
        while (word > 0 && !strchr("/=,: ", text->str[word - 1]))
            word--;
        bool whole = (word == 0 || text->str[word - 1] != '/') && strchr("/=,: \"", at[length]);
        if (whole)
            g_string_insert(g_string_erase(text, (gssize)start, (gssize)length), (gssize)start, UNIT_ROOT);
        at = text->str + start + (whole ? strlen(UNIT_ROOT) : 1);
    }
}

char *invocation_to_sandbox(const Invocation *invocation, const char *text)
{
    if (!invocation->root)
        return g_strdup(text);
    GString *mapped = g_string_new(text);
    g_autofree char *spelled = g_canonicalize_filename(g_getenv("ACCELFARM_ROOT"), NULL);
    replace_folder(mapped, invocation->root);
    if (!g_str_equal(spelled, invocation->root))
        replace_folder(mapped, spelled);
    return g_string_free(mapped, false);
}

char *invocation_to_local(const Invocation *invocation, const char *path)
{
    return observation_local_path(path, invocation->root);
}

static bool is_passed(const Invocation *invocation, const char *name)
{
    /* It names this machine's libraries, which the farm's programs must not load. */
    if (invocation->mode != MODE_LOCAL_COMPILER && invocation->mode != MODE_IN_JOB &&
        g_str_equal(name, "LD_LIBRARY_PATH"))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(passed_variables); i++)
        if (invocation->mode == MODE_RUN || fnmatch(passed_variables[i].tools, invocation->tool, 0) == 0)
            strv_each (pattern, passed_variables[i].names)
                if ((*pattern == *name || *pattern == '*') && fnmatch(pattern, name, 0) == 0)
                    return true;
    return false;
}

static json_t *read_variables(const Invocation *invocation)
{
    json_t *variables = json_object();
    strv_each (setting, environ) {
        g_autofree char *name = g_strndup(setting, strcspn(setting, "="));
        if (setting[strlen(name)] && is_passed(invocation, name))
            json_object_set_new(variables, name, json_from_bytes(setting + strlen(name) + 1));
    }
    /* Of the locale, only its character set shows in a compiler's messages. The farm may lack the locale itself. */
    locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    bool utf8 = locale && g_str_equal(nl_langinfo_l(CODESET, locale), "UTF-8");
    if (locale)
        freelocale(locale);
    json_object_set_new(variables, "LC_ALL", json_string(utf8 ? "C.UTF-8" : "C"));

    /* Compilers take it for the folder's name, but only if it is absolute and leads there. */
    g_autofree char *logical = g_get_current_dir();
    if (*logical == '/' && !g_str_equal(logical, invocation->directory))
        json_object_set_new(variables, "PWD", json_from_bytes(logical));
    /* A compiler that is installed here keeps caches in the real one, and runs here if it needs them. */
    if (!invocation->local)
        json_object_set_new(variables, "HOME", json_string(UNIT_TMP));
    return variables;
}

static json_t *read_terminal(void)
{
    struct winsize window = {0};
    if (!isatty(STDERR_FILENO))
        return NULL;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const char *given = g_getenv("COLUMNS"), *type = g_getenv("TERM");
    return json_pack("{so* so*}", "TERM", type ? json_from_bytes(type) : NULL, "COLUMNS",
                     given           ? json_from_bytes(given)
                     : window.ws_col ? json_sprintf("%u", window.ws_col)
                                     : NULL);
}

static char *find_local(const char *given)
{
    if (!strchr(given, '/') || is_launcher(given))
        return invocation_find_program(path_name(given));
    return is_program(given) ? g_strdup(given) : NULL;
}

/* A program would look for these paths when it runs, and must find the real ones. */
static bool builds_paths_in(const Invocation *invocation)
{
    for (Words argument = invocation->argv + 1; *argument; argument++) {
        g_autofree char *mapped = invocation_to_sandbox(invocation, *argument);
        bool is_value = g_str_has_prefix(*argument, "-D") || g_str_equal(argument[-1], "-D") ||
                        g_str_has_suffix(*argument, ".so") || strstr(*argument, ".so.");
        if ((is_value && !g_str_equal(mapped, *argument)) || strstr(*argument, "-rpath") ||
            g_str_has_prefix(*argument, "-Wl,-R") || g_str_has_prefix(*argument, "-fprofile-") ||
            (**argument == '-' && g_str_has_suffix(*argument, "-coverage")))
            return true;
    }
    return g_getenv("LD_RUN_PATH");
}

Invocation *invocation_new(Words argv, Mode mode, GError **error)
{
    g_autoptr(Invocation) invocation = g_new(Invocation, 1);
    *invocation =
        (Invocation){mode, argv, path_name(argv[0]), mode == MODE_RUN ? NULL : find_local(argv[0]), fs_real_path(".")};
    const char *root = mode == MODE_IN_JOB ? NULL : g_getenv("ACCELFARM_ROOT"),
               *toolchain = g_getenv("ACCELFARM_TOOLCHAIN");
    if (mode == MODE_LOCAL_COMPILER && toolchain && *toolchain)
        g_clear_pointer(&invocation->local, g_free);
    if (mode == MODE_LOCAL_COMPILER && !invocation->local)
        invocation->mode = MODE_FARM_COMPILER;
    if (invocation->mode == MODE_LOCAL_COMPILER) {
        g_autofree char *found = invocation->local;
        invocation->local = see_through(found);
        invocation->tool = path_name(invocation->local);
    }
    invocation->root = invocation->project = root && *root ? fs_real_path(root) : NULL;
    if (root && *root && (!invocation->root || g_str_equal(invocation->root, "/"))) {
        fail(error, FARM_ERROR_INVALID, "ACCELFARM_ROOT: '%s' is not a project's folder", root);
        return NULL;
    }
    if (!invocation->directory && !invocation->local) {
        fail(error, FARM_ERROR_INVALID, "the current folder no longer exists");
        return NULL;
    }
    if (!invocation->directory)
        return g_steal_pointer(&invocation);
    if (invocation->root && builds_paths_in(invocation))
        invocation->root = NULL;
    invocation->variables = read_variables(invocation);
    invocation->terminal = read_terminal();
    invocation->words = text_list_new();
    invocation->links = json_object();
    invocation->exact = invocation_edits_in_place(invocation);
    return g_steal_pointer(&invocation);
}

void invocation_free(Invocation *invocation)
{
    g_free(invocation->local);
    g_free(invocation->directory);
    g_free(invocation->project);
    json_decref(invocation->variables);
    json_decref(invocation->terminal);
    json_decref(invocation->links);
    g_clear_pointer(&invocation->words, g_ptr_array_unref);
    g_bytes_unref(invocation->input);
    g_free(invocation);
}

bool invocation_is(const Invocation *invocation, Words patterns)
{
    g_auto(GStrv) parts = g_strsplit(invocation->tool, "-", -1);
    const char *name = "";
    strv_each (part, parts)
        name = g_ascii_isdigit(*part) ? name : part;
    strv_each (pattern, patterns)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

bool invocation_has(const Invocation *invocation, Words flags)
{
    strv_each (word, text_list_words(invocation->words))
        if (g_strv_contains(flags, word))
            return true;
    return false;
}

bool invocation_edits_in_place(const Invocation *invocation)
{
    return invocation->mode == MODE_RUN || invocation_is(invocation, WORDS("ar", "ranlib", "strip", "objcopy"));
}

bool invocation_seems_to_read_input(const Invocation *invocation)
{
    /* The assembler reads it when it is given no file, and the archiver for -M. */
    bool reads = false, has_file = false;
    for (Words argument = invocation->argv + 1; *argument; argument++) {
        bool is_output = g_strv_contains(WORDS("-o", "-MF"), argument[-1]);
        reads |= (!is_output && g_strv_contains(WORDS("-", "/dev/stdin"), *argument)) ||
                 (g_str_equal(*argument, "-M") && invocation_is(invocation, WORDS("ar")));
        has_file |= !is_output && (**argument != '-' || g_str_has_prefix(*argument, "--version") ||
                                   g_str_has_prefix(*argument, "--help"));
    }
    return reads || (!has_file && invocation_is(invocation, WORDS("as", "cpp")));
}

bool invocation_read_input(Invocation *invocation, GError **error)
{
    invocation->input = fs_read_fd(STDIN_FILENO, "stdin", GIB, error);
    return invocation->input;
}

/* clang writes its inputs' times into a precompiled header, and checks them when it reads one. */
static bool uses_precompiled_headers(const Invocation *invocation)
{
    if (!strstr(invocation->tool, "clang") && fnmatch("ic*x", invocation->tool, 0) != 0)
        return false;
    strv_each (argument, text_list_words(invocation->words))
        if (strstr(argument, "-pch") || g_str_has_suffix(argument, "-header") ||
            g_str_has_prefix(argument, "-fmodule") || g_str_has_prefix(argument, "-fprebuilt-") ||
            g_strv_contains(WORDS("-include", "--precompile", "-emit-ast"), argument) ||
            g_strv_contains(WORDS(".pch", ".gch", ".pcm", ".h", ".hpp"), path_extension(argument)))
            return true;
    return false;
}

static json_t *mapped_text(const Invocation *invocation, const char *text)
{
    g_autofree char *mapped = invocation_to_sandbox(invocation, text);
    return json_from_bytes(mapped);
}

json_t *invocation_command(const Invocation *invocation, const char *program)
{
    json_t *argv = json_pack("[o]", mapped_text(invocation, program)), *variables = json_object();
    strv_each (argument, invocation->argv + 1)
        json_array_append_new(argv, mapped_text(invocation, argument));
    json_each_member (name, invocation->variables) {
        g_autofree char *value = json_to_bytes(json_object_get(invocation->variables, name));
        json_object_set_new(variables, name, mapped_text(invocation, value));
    }
    json_t *command = json_pack(
        "{so so so sb sb}", "argv", argv, "directory", mapped_text(invocation, invocation->directory), "env", variables,
        "timed", invocation->mode == MODE_RUN || uses_precompiled_headers(invocation), "exact", invocation->exact);
    if (invocation->exact) {
        mode_t mask = umask(0);
        umask(mask);
        json_object_update_new(command, json_pack("{si sb}", "umask", mask, "compiler", invocation->mode != MODE_RUN));
    }
    if (json_object_size(invocation->links) > 0)
        json_object_set_new(command, "links", json_copy(invocation->links));
    if (json_equal(json_object_get(variables, "PWD"), json_object_get(command, "directory")))
        json_object_del(variables, "PWD");
    if (invocation->input)
        json_object_set_new(
            command, "stdin",
            json_string(digest_of(g_bytes_get_data(invocation->input, NULL), g_bytes_get_size(invocation->input)).hex));
    return command;
}
