#include "client/launcher/kin.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/macros.h"
#include "common/compilers/source_text.h"

#include <string.h>
#include <unistd.h>

#define MAX_ROOTS 16
#define MAX_SOURCE_SIZE (16 * MIB)
#define NEVER_KIN                                                                                                      \
    (MEANS_PREPROCESS | MEANS_LISTS_ONLY | MEANS_QUESTION | MEANS_TIMED | MEANS_BUILDS_PATHS_IN | MEANS_STDIN |        \
     MEANS_SIDE_OUTPUT | MEANS_KEEP)

void kin_free(Kin *kin)
{
    g_strfreev(kin->roots);
    GPtrArray *lists[] = {kin->words, kin->macros, kin->reading, kin->targets};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_unref(lists[i]);
    g_free(kin->output);
    g_free(kin->depfile);
    g_free(kin);
}

/* Of the longest root that the text starts with, or -1. */
static int root_at(const char *text, Words roots)
{
    int best = -1;
    for (int i = 0; roots[i]; i++)
        if (g_str_has_prefix(text, roots[i]) && strchr("/=,: \"\n", text[strlen(roots[i])]) &&
            (best < 0 || strlen(roots[i]) > strlen(roots[best])))
            best = i;
    return best;
}

char *kin_replace_roots(const char *text, Words from, Words to)
{
    GString *replaced = g_string_new(NULL);
    bool may_start = true;
    for (const char *at = text; *at;) {
        int root = *at == '/' && may_start && from ? root_at(at, from) : -1;
        may_start = *at != '/' && (may_start || strchr("=,: \"'\n", *at));
        if (root < 0)
            g_string_append_c(replaced, *at);
        else if (to)
            g_string_append(replaced, to[root]);
        else
            g_string_append_printf(replaced, "\1%c", 'a' + root);
        at += root < 0 ? 1 : strlen(from[root]);
    }
    return g_string_free(replaced, false);
}

static unsigned roots_in(const char *word)
{
    unsigned roots = 0;
    for (const char *mark = word; (mark = strchr(mark, '\1')) && g_ascii_islower(*++mark);)
        roots |= 1U << (*mark - 'a');
    return roots;
}

static void add_word(Kin *kin, const char *text, bool may_name_inputs)
{
    char *word = kin_replace_roots(text, (Words)kin->roots, NULL);
    g_ptr_array_add(kin->words, word);
    /* gcc calls a system header by its real path where that is shorter. */
    kin->spelled |= !may_name_inputs ? 0 : strstr(word, "../") && g_str_has_prefix(word, "-i") ? ~0U : roots_in(word);
}

/* For one that passes nothing on but a depfile's name. The caller owns the result. */
static char *passed_depfile(const Traits *traits, const char *word)
{
    g_autoptr(CommandLine) line = strchr(word, ',') ? command_line_parse(traits, WORDS(word), NULL, false) : NULL;
    return line && line->arguments->len == 1 ? g_strdup(command_line_value(line, MEANS_DEPFILE)) : NULL;
}

static void add_argument(Kin *kin, const Traits *traits, const char *word, const Flag *flag, const char *value,
                         bool is_joined)
{
    g_autofree char *passed = flag ? NULL : passed_depfile(traits, word);
    Meaning means = passed ? MEANS_DEPFILE : flag ? flag->means : 0;
    value = passed ? passed : value;
    g_autofree char *whole = g_strconcat(word, value && !is_joined && !passed ? " " : NULL, value, NULL);
    char **slot = means & MEANS_OUTPUT ? &kin->output : means & MEANS_DEPFILE ? &kin->depfile : NULL;
    if (value && ((slot && !*slot && *value != '-' && !path_below(value, "/dev")) || means & MEANS_RULE)) {
        whole[strlen(whole) - strlen(value)] = '\0';
        if (slot)
            *slot = g_strdup(value);
        else
            g_ptr_array_add(kin->targets, g_strdup(value));
    }
    add_word(kin, whole, !(means & MEANS_PREFIX_MAP));
    const char *map = strstr(kin->words->pdata[kin->words->len - 1], *traits_of("gcc")->asks[ASK_FILE_PREFIX]);
    if (map && g_regex_match_simple("=\1.=[^\1=]*$", map, G_REGEX_RAW, 0)) {
        kin->mapped |= roots_in(map);
    }
    if (!(means & (MEANS_ANY_OUTPUT | MEANS_LISTS_TOO | MEANS_RULE | MEANS_NO_LINK)))
        text_list_extend(kin->reading, WORDS(word, is_joined ? NULL : value));
}

static void add_arguments(Kin *kin, const Traits *traits, Words argv)
{
    add_word(kin, *argv, true);
    text_list_extend(kin->reading, WORDS(*argv));
    for (Words at = argv + 1; *at; at++) {
        const char *word = *at, *value;
        const Flag *flag = traits_find_flag(traits, word, false, &value);
        bool takes_next = flag && flag->form != VALUE_NONE && !value && at[1];
        add_argument(kin, traits, word, flag, takes_next ? *++at : value, !takes_next);
    }
}

/* Macros that it cannot see would make the order of all matter. */
static bool hides_macros(const Traits *traits, Words argv)
{
    g_autoptr(CommandLine) line = command_line_parse(traits, argv + 1, NULL, false);
    return line->means & MEANS_RESPONSE_FILE;
}

Kin *kin_outline(const UnitCommand *command, Words roots)
{
    Kin *kin = g_new(Kin, 1);
    *kin = (Kin){roots ? g_strdupv((GStrv)roots) : g_new0(char *, 1), text_list_new(), text_list_new(), text_list_new(),
                 text_list_new()};
    Words argv = (Words)command->argv;
    const Traits *traits = traits_of(*argv);
    g_autoptr(GPtrArray) others =
        hides_macros(traits, argv) ? text_list_of(argv) : macros_split(traits, argv, kin->macros);
    add_arguments(kin, traits, text_list_words(others));
    add_word(kin, command->directory, false);
    g_autoptr(GPtrArray) names = command->env ? text_sorted_keys(command->env) : NULL;
    list_each (const char, name, names) {
        g_autofree char *setting = g_strjoin("=", name, g_hash_table_lookup(command->env, name), NULL);
        add_word(kin, setting, true);
    }
    return kin;
}

static void add_root(GPtrArray *roots, const char *folder)
{
    if (roots->len < MAX_ROOTS && strchr(folder + 1, '/') && !path_below(g_get_home_dir(), folder) &&
        !path_below(g_get_tmp_dir(), folder))
        text_list_add_once(roots, folder);
}

/* The top of a CMake build, whose makefiles run compilers further down. */
static char *find_build_folder(const char *directory)
{
    g_autofree char *folder = g_strdup(directory);
    for (char *end = strchr(folder, '\0'); end > folder; *(end = strrchr(folder, '/')) = '\0') {
        g_autofree char *path = path_join(folder, "CMakeCache.txt");
        if (access(path, F_OK) == 0)
            return g_steal_pointer(&folder);
    }
    return NULL;
}

static void add_named_root(GPtrArray *roots, const char *directory, const Name *name)
{
    g_autofree char *above = g_strdup(directory);
    const char *rest = path_below(name->spelled, directory), *temporary = path_below(name->physical, g_get_tmp_dir());
    for (; rest && path_below(rest, "..") && strrchr(above, '/') > above; rest = path_below(rest, ".."))
        *strrchr(above, '/') = '\0';
    if (!path_any_holds(text_list_words(roots), above))
        add_root(roots, above);
    g_autofree char *top = temporary && strchr(temporary, '/')
                               ? g_strndup(name->physical, (size_t)(strchr(temporary, '/') - name->physical))
                               : NULL;
    if (top && !path_any_holds(text_list_words(roots), name->physical))
        add_root(roots, top);
}

static GPtrArray *find_roots(const char *directory, const Name *source, const GPtrArray *names, const Policy *policy)
{
    GPtrArray *roots = text_list_new();
    g_autofree char *folder = g_path_get_dirname(source->physical), *project = policy_find_project(policy, folder);
    g_autofree char *build = find_build_folder(directory);
    add_root(roots, project);
    if (build || !path_below(folder, directory))
        add_root(roots, build ? build : directory);
    list_each (const Name, name, names)
        add_named_root(roots, directory, name);
    return roots;
}

static const Name *find_only_source(const GPtrArray *names)
{
    const Name *source = NULL;
    list_each (const Name, name, names) {
        if (name->is_operand && S_ISREG(name->type) && (source || !file_is_source(name->spelled)))
            return NULL;
        source = name->is_operand && S_ISREG(name->type) ? name : source;
    }
    return source && !file_is_fortran(source->spelled) ? source : NULL;
}

Kin *kin_of(const Invocation *invocation, const UnitCommand *command, const GPtrArray *names, const Policy *policy)
{
    const CommandLine *line = invocation->line;
    const Name *source = find_only_source(names);
    if (!source || !invocation->mode->is_compiler || !traits_knows(invocation->tool) ||
        !traits_obeys(line->traits, traits_of("gcc")) || !(line->means & MEANS_NO_LINK) || line->means & NEVER_KIN ||
        line->marks & MARK_OPAQUE || command->exact || command->links || invocation->input)
        return NULL;
    g_autoptr(GBytes) text = fs_read_file(AT_FDCWD, source->physical, MAX_SOURCE_SIZE, NULL);
    if (!text)
        return NULL;
    /* A job's folders are always the same. */
    g_autoptr(GPtrArray) roots =
        invocation->mode->has_worker ? text_list_new() : find_roots(invocation->directory, source, names, policy);
    Kin *kin = kin_outline(command, text_list_words(roots));
    g_autoptr(GString) code = source_text_certain(g_bytes_get_data(text, NULL), g_bytes_get_size(text));
    g_autoptr(Hasher) hasher = hasher_new();
    list_each (const char, word, kin->words)
        hasher_add_text(hasher, word);
    hasher_add(hasher, code->str, code->len);
    kin->key = hasher_finish(hasher);
    return kin;
}
