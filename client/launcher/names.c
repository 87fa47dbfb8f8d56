#include "client/launcher/names.h"

#include "common/bounds.h"
#include "common/fs.h"
#include "common/path.h"
#include "common/target.h"

#include <string.h>

#define MAX_RESPONSE_DEPTH 8

static const char *const output_flags[] = {
    "-o",       "-MF",      "-MJ",   "--output-file",      "--dependency-output", "--serialize-diagnostics",
    "-output",  "-out_dir", "-odir", "--output-directory", "-keep-dir",           "--keep-dir",
    "-dumpdir", "-J",       NULL};
static const char *const joined_flags[] = {"-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-I",
                                           "-L",       "-B",      "-T",         "-F",       NULL};
/* Their values only look like paths. */
static const char *const wordy_flags[] = {"-D", "-U", "-MT", "-MQ", "-x", NULL};

typedef struct {
    const Invocation *invocation;
    GPtrArray *names;
    int depth;
} Finder;

bool names_is_source(const char *path)
{
    return target_language_of(path) ||
           g_strv_contains(WORDS(".i", ".ii", ".f", ".f90", ".F", ".F90", ".m", ".ptx", ".ll"), path_extension(path));
}

bool names_is_header(const char *path)
{
    return g_strv_contains(
        WORDS(".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".tpp", ".def"),
        path_extension(path));
}

bool names_is_input(const char *path)
{
    return names_is_source(path) || names_is_header(path) ||
           g_strv_contains(WORDS(".o", ".obj", ".a", ".so"), path_extension(path)) || strstr(path_name(path), ".so.");
}

static void name_free(void *data)
{
    Name *name = data;
    g_free(name->spelled);
    g_free(name->physical);
    g_free(name);
}

static void add_path(Finder *finder, const char *text, NameRole role)
{
    if (!*text || *text == '-' || strlen(text) > MAX_PATH_LENGTH)
        return;
    g_autofree char *spelled = *text == '/' ? g_strdup(text) : path_join(finder->invocation->directory, text);
    struct stat status = {0};
    bool exists = stat(spelled, &status) == 0;
    /* A tool may replace an output that is a link, or write through it; see add_output(). */
    bool whole = exists && (role != NAME_OUTPUT || S_ISDIR(status.st_mode));
    g_autofree char *folder = whole ? NULL : g_path_get_dirname(spelled);
    g_autofree char *real = fs_real_path(whole ? spelled : folder);
    if (!real)
        return;
    Name name = {role, NULL, path_join(real, whole ? "" : path_name(spelled)), exists ? status.st_mode & S_IFMT : 0};
    name.spelled = g_steal_pointer(&spelled);
    g_ptr_array_add(finder->names, g_memdup2(&name, sizeof name));
}

static void add_output(Finder *finder, const char *text)
{
    add_path(finder, text, NAME_OUTPUT);
    g_autofree char *target =
        !path_below(text, "/dev") && g_file_test(text, G_FILE_TEST_IS_SYMLINK) ? fs_real_path(text) : NULL;
    if (target)
        add_path(finder, target, NAME_OUTPUT);
    /* The depfile of a hidden object is hidden too. */
    if (*path_name(text) == '.' && g_str_has_suffix(text, ".o")) {
        g_autofree char *depfile = g_strdup(text);
        depfile[strlen(depfile) - 1] = 'd';
        add_path(finder, depfile, NAME_OUTPUT);
    }
}

/* The assembler's listing, as in -Wa,-adhln=FILE. */
static bool is_listing_flag(const char *flag)
{
    return g_str_has_prefix(flag, "-a") && strspn(flag, "-acdghlmns") == strlen(flag);
}

static void add_words(Finder *finder, Words words, NameRole role);

static void add_line(Finder *finder, const char *line, NameRole role)
{
    g_auto(GStrv) words = NULL;
    if (finder->depth < MAX_RESPONSE_DEPTH && g_shell_parse_argv(line, NULL, &words, NULL)) {
        finder->depth++;
        add_words(finder, (Words)words, role);
        finder->depth--;
    }
}

static void add_response_file(Finder *finder, const char *path)
{
    g_autoptr(GBytes) text =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fs_read_file(AT_FDCWD, path, 16 * MIB, NULL) : NULL;
    add_path(finder, path, NAME_OTHER);
    if (text)
        add_line(finder, g_bytes_get_data(text, NULL), NAME_OPERAND);
}

static const char *after_prefix(const char *word, Words prefixes)
{
    strv_each (prefix, prefixes)
        if (g_str_has_prefix(word, prefix))
            return word + strlen(prefix);
    return NULL;
}

static void add_flag(Finder *finder, const char *flag)
{
    g_auto(GStrv) parts = g_strsplit_set(flag, "=,", -1);
    const char *value = after_prefix(flag, joined_flags);
    if (value)
        add_path(finder, value, NAME_OTHER);
    if (!g_strv_contains(output_flags, parts[0]) && (value = after_prefix(flag, WORDS("-o", "-MF", "-J"))))
        add_output(finder, value);
    if (parts[1])
        add_words(finder,
                  (Words)parts + (g_strv_contains(output_flags, parts[0]) || strstr(parts[0], "options-file") ? 0 : 1),
                  NAME_OTHER);
}

static void add_words(Finder *finder, Words words, NameRole role)
{
    const char *previous = "";
    for (; *words; previous = *words++) {
        const char *word = *words;
        if (g_strv_contains(wordy_flags, previous) || after_prefix(word, WORDS("-D", "-U", "-MT", "-MQ")) ||
            strstr(word, "prefix-map="))
            continue;
        if (g_strv_contains(output_flags, previous) || (role == NAME_OTHER && is_listing_flag(previous)))
            add_output(finder, word);
        else if (*word == '@' || g_strv_contains(WORDS("--options-file", "-optf"), previous))
            add_response_file(finder, word + (*word == '@'));
        else if (*word == '-')
            add_flag(finder, word);
        else
            add_path(finder, word, role);
        /* Some flags take a whole command line, as ocloc's -options does. */
        if (strchr(word, ' ') &&
            (*word == '-' || g_strv_contains(WORDS("-options", "-Xcompiler", "-Xlinker"), previous)))
            add_line(finder, word, NAME_OTHER);
    }
}

GPtrArray *names_find(const Invocation *invocation)
{
    Finder finder = {invocation, g_ptr_array_new_with_free_func(name_free), 0};
    add_words(&finder, invocation->argv + 1, NAME_OPERAND);
    json_each_member (variable, invocation->variables) {
        g_autofree char *value = json_to_bytes(json_object_get(invocation->variables, variable));
        g_auto(GStrv) folders = g_str_has_suffix(variable, "PATH") ? g_strsplit(value, ":", -1) : NULL;
        strv_each (folder, folders)
            add_path(&finder, *folder ? folder : ".", NAME_OTHER);
        if (g_str_has_suffix(variable, "FLAGS") || strstr(variable, "DEPENDENCIES"))
            add_line(&finder, value, NAME_OTHER);
    }
    return finder.names;
}
