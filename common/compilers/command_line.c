#include "common/compilers/command_line.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/shape.h"

#include <string.h>

#define MAX_DEPTH 8
/* Said to another program, these are not true of the command. */
#define OWN_STAGES ((Meaning)(MEANS_NO_LINK | MEANS_LISTS_ONLY | MEANS_PREPROCESS | MEANS_QUESTION))

typedef struct {
    CommandLine *line;
    bool reads_files;
    int depth;
} Parser;

static void add(const Parser *parser, Meaning means, bool is_operand, const char *text)
{
    Argument *argument = g_malloc(sizeof *argument + strlen(text) + 1);
    *argument = (Argument){means, is_operand};
    memcpy(argument->text, text, strlen(text) + 1);
    g_ptr_array_add(parser->line->arguments, argument);
    parser->line->means |= means;
}

/* `inner` words are within an argument, and so are meant for another program. */
static void parse_words(Parser *parser, Words words, bool inner);

static void parse_line(Parser *parser, const char *text, bool inner)
{
    g_auto(GStrv) words = NULL;
    if (g_shell_parse_argv(text, NULL, &words, NULL))
        parse_words(parser, (Words)words, inner);
}

static void parse_value(Parser *parser, Meaning means, const char *value)
{
    g_auto(GStrv) parts = means & MEANS_COMMAND_LINE ? g_strsplit(value, ",", -1) : NULL;
    g_autofree char *line = parts ? g_strjoinv(" ", parts) : NULL;
    if (line)
        parse_line(parser, line, true);
    else
        add(parser, means, false, means & MEANS_ANY_OUTPUT && g_str_equal(value, "-") ? "/dev/stdout" : value);
    g_autoptr(GBytes) text =
        means & MEANS_RESPONSE_FILE && parser->reads_files && g_file_test(value, G_FILE_TEST_IS_REGULAR)
            ? fs_read_file(AT_FDCWD, value, 16 * MIB, NULL)
            : NULL;
    if (text)
        parse_line(parser, g_bytes_get_data(text, NULL), false);
}

/* Flags without number take paths after '=' or between commas, or a whole command line. */
static void parse_unknown(Parser *parser, const char *word)
{
    const char *rest = strpbrk(word, "=,");
    g_auto(GStrv) parts = rest ? g_strsplit(rest + 1, ",", -1) : NULL;
    parse_words(parser, (Words)parts, true);
    if (strchr(word, ' '))
        parse_line(parser, word, true);
}

static void parse_word(Parser *parser, const char *word, bool inner)
{
    bool is_input = g_str_equal(word, "-") || g_str_equal(word, "/dev/stdin");
    const char *assigned = inner ? strchr(word, '=') : NULL;
    if (*word == '@')
        parse_value(parser, MEANS_RESPONSE_FILE, word + 1);
    else if (*word == '-' && !is_input)
        parse_unknown(parser, word);
    else
        add(parser, is_input && !inner ? MEANS_STDIN : 0, !inner, word);
    if (assigned && *word != '-')
        add(parser, 0, false, assigned + 1);
}

static bool passes_on(const Parser *parser, const char *word)
{
    const char *value;
    const Flag *flag = word ? traits_find_flag(parser->line->traits, word, false, &value) : NULL;
    return flag && flag->means & MEANS_PASSED_ON && !value;
}

static void parse_words(Parser *parser, Words words, bool inner)
{
    CommandLine *line = parser->line;
    bool passed_on = false;
    strv_each (word, words) {
        line->means |= traits_is_timed(line->traits, word) ? MEANS_TIMED : 0;
        line->marks |= traits_marks(line->traits, word);
    }
    for (Words at = parser->depth++ < MAX_DEPTH ? words : NULL; at && *at; at++) {
        const char *word = *at, *value;
        g_autofree char *pair = g_strcmp0(at[1], "native") == 0 ? g_strconcat(word, " native", NULL) : NULL;
        line->means |= traits_mentions_native(pair ? pair : word) ? MEANS_NATIVE : 0;
        const Flag *flag = traits_find_flag(line->traits, word, inner || passed_on, &value);
        bool was_passed = passed_on;
        passed_on = flag && flag->means & MEANS_PASSED_ON && !value;
        if (flag && flag->form != VALUE_NONE && !value && !passed_on) {
            at += was_passed && passes_on(parser, at[1]);
            value = at[1] && !(flag->form == VALUE_PASSED && *at[1] == '-') ? *++at : "";
        }
        if (flag && value)
            parse_value(parser, flag->means & MEANS_PASSED_ON ? MEANS_COMMAND_LINE : flag->means, value);
        else if (!passed_on)
            parse_word(parser, word, inner || was_passed);
        if (flag)
            line->means |= inner || was_passed ? flag->means & ~OWN_STAGES : flag->means;
    }
    parser->depth--;
}

static void parse_variable(void *name, void *value, void *parser)
{
    Meaning means = traits_variable_means(name);
    /* A rule's target may follow the name of a depfile. */
    g_auto(GStrv) paths = means & MEANS_PATH      ? g_strsplit(value, ":", -1)
                          : means & MEANS_DEPFILE ? g_strsplit(value, " ", 2)
                                                  : NULL;
    strv_each (path, paths)
        if (means & MEANS_PATH || path == paths[0])
            add(parser, means, false, *path ? path : ".");
    if (means & MEANS_COMMAND_LINE)
        parse_line(parser, value, false);
    ((Parser *)parser)->line->means |= means & MEANS_GPU_ARCH;
}

CommandLine *command_line_parse(const Traits *traits, Words arguments, GHashTable *variables, bool reads_files)
{
    CommandLine *line = g_new(CommandLine, 1);
    *line = (CommandLine){traits, traits->always, g_ptr_array_new_with_free_func(g_free)};
    Parser parser = {line, reads_files};
    parse_words(&parser, arguments, false);
    bool has_file = line->means & MEANS_QUESTION;
    list_each (const Argument, argument, line->arguments)
        has_file |= argument->is_operand;
    line->means |= has_file ? 0 : traits->without_files;
    if (variables)
        g_hash_table_foreach(variables, parse_variable, &parser);
    if (variables && traits->asks_gpu_through && !(line->means & MEANS_GPU_ARCH) &&
        g_file_test(traits->asks_gpu_through, G_FILE_TEST_EXISTS))
        line->means |= MEANS_NATIVE;
    return line;
}

void command_line_free(CommandLine *line)
{
    g_ptr_array_unref(line->arguments);
    g_free(line);
}

const char *command_line_value(const CommandLine *line, Meaning means)
{
    const char *value = NULL;
    list_each (const Argument, argument, line->arguments)
        value = argument->means & means ? argument->text : value;
    return value;
}

GHashTable *command_line_variables(const Traits *traits, Words settings)
{
    GHashTable *variables = shape_map_new();
    strv_each (setting, settings) {
        g_autofree char *name = g_strndup(setting, strcspn(setting, "="));
        if (setting[strlen(name)] && traits_reads_variable(traits, name))
            g_hash_table_insert(variables, g_strdup(name), g_strdup(setting + strlen(name) + 1));
    }
    return variables;
}

GStrv command_line_without_threads(const Traits *traits, const char *program, Words argv)
{
    GStrv words = g_new0(char *, g_strv_length((GStrv)argv) + 1);
    for (unsigned i = 0, kept = 0, idle; argv[i]; i += MAX(idle, 1)) {
        idle = traits_thread_words(traits, argv, i);
        if (!idle)
            words[kept++] = g_strdup(i == 0 ? program : argv[i]);
    }
    return words;
}
