#include "client/launcher/names.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/target.h"

#include <string.h>

#define MAX_RESPONSE_DEPTH 8

typedef struct {
    const char *flag;
    OutputKind kind;
    bool joins;     /* the value may follow it directly */
    bool passed_on; /* only for the preprocessor or the assembler, as in -Wp,-MD,FILE */
} OutputFlag;

static const OutputFlag output_flags[] = {
    {"-o", OUTPUT_MAIN, true},
    {"--output", OUTPUT_MAIN},
    {"--output-file", OUTPUT_MAIN},
    {"-output", OUTPUT_MAIN},
    {"-MF", OUTPUT_DEPFILE, true},
    {"--dependency-output", OUTPUT_DEPFILE},
    {"--dependency-file", OUTPUT_DEPFILE},
    {"-dependency-file", OUTPUT_DEPFILE},
    {"-MD", OUTPUT_DEPFILE, .passed_on = true},
    {"-MMD", OUTPUT_DEPFILE, .passed_on = true},
    {"--MD", OUTPUT_DEPFILE, .passed_on = true},
    {"-fmodules-cache-path", OUTPUT_CACHE},
    {"-J", OUTPUT_SIDE, true},
    {"-MJ", OUTPUT_SIDE, true},
    {"--serialize-diagnostics", OUTPUT_SIDE},
    {"-out_dir", OUTPUT_SIDE},
    {"-odir", OUTPUT_SIDE},
    {"--output-directory", OUTPUT_SIDE},
    {"-keep-dir", OUTPUT_SIDE},
    {"--keep-dir", OUTPUT_SIDE},
    {"-dumpdir", OUTPUT_SIDE},
    {"-dumpbase", OUTPUT_SIDE},
    {"-aux-info", OUTPUT_SIDE},
    {"-module-dir", OUTPUT_SIDE},
    {"-fmodule-output", OUTPUT_SIDE},
    {"--out-implib", OUTPUT_SIDE},
    {"-Map", OUTPUT_SIDE},
    {"--Map", OUTPUT_SIDE},
};
/* Each hands the next word to another program. */
static const char *const passing_flags[] = {"-Xclang", "-Xpreprocessor", "-Xassembler", "-Xlinker", NULL};
static const char *const joined_flags[] = {"-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-I",
                                           "-L",       "-B",      "-T",         "-F",       NULL};
/* Their values only look like paths. */
static const char *const wordy_flags[] = {"-D", "-U", "-MT", "-MQ", "-x", NULL};

typedef struct {
    Invocation *invocation;
    GPtrArray *names;
    int depth;
} Finder;

bool names_is_source(const char *path)
{
    return target_language_of(path) ||
           g_strv_contains(WORDS(".i", ".ii", ".f", ".f90", ".F", ".F90", ".m", ".ptx", ".ll", ".cppm", ".ixx"),
                           path_extension(path));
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

/* A tool may make the folders on the way to its output. */
static char *find_physical(const char *path, int missing)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *real = fs_real_path(folder);
    real = real || missing == 0 ? real : find_physical(folder, missing - 1);
    g_autofree char *joined = real ? path_join(real, path_name(path)) : NULL;
    return joined ? g_canonicalize_filename(joined, NULL) : NULL;
}

static Name *add_path(Finder *finder, const char *text, NameRole role)
{
    if (!*text || *text == '-' || strlen(text) > MAX_PATH_LENGTH)
        return NULL;
    g_autofree char *spelled = *text == '/' ? g_strdup(text) : path_join(finder->invocation->directory, text);
    struct stat status = {0};
    bool exists = stat(spelled, &status) == 0;
    /* A tool may replace an output that is a link, or write through it; see add_output(). */
    bool whole = exists && (role != NAME_OUTPUT || S_ISDIR(status.st_mode));
    char *physical = whole ? fs_real_path(spelled) : find_physical(spelled, role == NAME_OUTPUT ? MAX_TREE_DEPTH : 0);
    if (!physical)
        return NULL;
    Name *name = g_new(Name, 1);
    *name = (Name){role, OUTPUT_SIDE, g_steal_pointer(&spelled), physical, exists ? status.st_mode & S_IFMT : 0};
    g_ptr_array_add(finder->names, name);
    return name;
}

static void add_output(Finder *finder, const char *text, OutputKind kind)
{
    g_autofree char *target =
        !path_below(text, "/dev") && g_file_test(text, G_FILE_TEST_IS_SYMLINK) ? fs_real_path(text) : NULL;
    strv_each (path, WORDS(g_str_equal(text, "-") ? "/dev/stdout" : text, target)) {
        Name *name = add_path(finder, path, NAME_OUTPUT);
        if (name)
            name->output = kind;
    }
}

static const OutputFlag *find_output_flag(const char *word, bool passed_on)
{
    for (size_t i = 0; i < G_N_ELEMENTS(output_flags); i++)
        if (g_str_equal(word, output_flags[i].flag) && (passed_on || !output_flags[i].passed_on))
            return &output_flags[i];
    return NULL;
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
    bool names_output = find_output_flag(parts[0], false);
    for (size_t i = 0; !names_output && i < G_N_ELEMENTS(output_flags); i++)
        if (output_flags[i].joins && (value = after_prefix(flag, WORDS(output_flags[i].flag))))
            add_output(finder, value, output_flags[i].kind);
    if (names_output && flag[strlen(parts[0])] == '=')
        add_output(finder, flag + strlen(parts[0]) + 1, find_output_flag(parts[0], false)->kind);
    else if (parts[1])
        add_words(finder, (Words)parts + (strstr(parts[0], "options-file") ? 0 : 1), NAME_OTHER);
}

static void add_words(Finder *finder, Words words, NameRole role)
{
    const char *previous = "";
    bool passed_on = false;
    strv_each (word, words) {
        if (role == NAME_OPERAND)
            g_ptr_array_add(finder->invocation->words, g_strdup(word));
        if (g_strv_contains(passing_flags, word))
            continue;
        const OutputFlag *output = find_output_flag(previous, role == NAME_OTHER || passed_on);
        const char *before = word_at > words ? word_at[-1] : "";
        bool wordy = g_strv_contains(wordy_flags, previous) || after_prefix(word, WORDS("-D", "-U", "-MT", "-MQ")) ||
                     strstr(word, "prefix-map=");
        if (output && (*word != '-' || !word[1]))
            add_output(finder, word, output->kind);
        else if (role == NAME_OTHER && is_listing_flag(previous))
            add_output(finder, word, OUTPUT_SIDE);
        else if (!wordy && (*word == '@' || g_strv_contains(WORDS("--options-file", "-optf"), previous)))
            add_response_file(finder, word + (*word == '@'));
        else if (!wordy && *word == '-')
            add_flag(finder, word);
        else if (!wordy)
            add_path(finder, word, role);
        /* Some flags take a whole command line, as ocloc's -options does. */
        if (!wordy && strchr(word, ' ') &&
            (*word == '-' || g_strv_contains(WORDS("-options", "-Xcompiler", "-Xlinker"), before)))
            add_line(finder, word, NAME_OTHER);
        passed_on = g_strv_contains(passing_flags, before);
        previous = word;
    }
}

GPtrArray *names_find(Invocation *invocation)
{
    Finder finder = {invocation, g_ptr_array_new_with_free_func(name_free), 0};
    add_words(&finder, invocation->argv + 1, NAME_OPERAND);
    json_each_member (variable, invocation->variables) {
        g_autofree char *value = json_to_bytes(json_object_get(invocation->variables, variable));
        g_auto(GStrv) folders = g_str_has_suffix(variable, "PATH") ? g_strsplit(value, ":", -1) : NULL;
        strv_each (folder, folders)
            add_path(&finder, *folder ? folder : ".", NAME_OTHER);
        if (g_str_has_suffix(variable, "FLAGS") || g_str_has_suffix(variable, "INCLUDES") ||
            g_strv_contains(WORDS("LIBRARIES", "CXX_MODULE_MAPPER", "SDKROOT"), variable))
            add_line(&finder, value, g_str_has_prefix(variable, "NVCC_") ? NAME_OPERAND : NAME_OTHER);
        /* The rule's target may follow the file. */
        if (strstr(variable, "DEPENDENCIES")) {
            value[strcspn(value, " ")] = '\0';
            add_output(&finder, value, OUTPUT_DEPFILE);
        }
    }
    return finder.names;
}
