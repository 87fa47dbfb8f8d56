#include "common/project/wrapper_call.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/observation.h"
#include "common/project/target.h"

#include <string.h>

bool wrapper_has_patterns(const Wrapper *wrapper)
{
    list_each (const WrapperFlags, flags, wrapper->flags)
        if (flags->pattern)
            return true;
    return false;
}

char *wrapper_search_path(const char *path)
{
    GString *kept = path ? g_string_new(path) : NULL;
    if (kept)
        g_string_replace(kept, LAYOUT_PLAN "/bin:", "", 0);
    return kept ? g_string_free(kept, false) : NULL;
}

static const char *first_source(const CommandLine *line)
{
    list_each (const Argument, argument, line->arguments)
        if (argument->is_operand && target_language_of(argument->text))
            return argument->text;
    return NULL;
}

static const WrapperFlags *find_flags(const Wrapper *wrapper, const char *language, const char *path)
{
    const WrapperFlags *best = NULL;
    list_each (const WrapperFlags, flags, wrapper->flags) {
        if (g_strcmp0(flags->language, language) != 0 ||
            (flags->pattern && !(path && path_matches(flags->pattern, path))))
            continue;
        if (!best || !best->pattern || (flags->pattern && strlen(flags->pattern) > strlen(best->pattern)))
            best = flags;
    }
    return best;
}

static const WrapperFlags *choose_flags(const WrapperCall *call)
{
    const Wrapper *wrapper = call->wrapper;
    const char *source = first_source(call->line), *named = command_line_value(call->line, MEANS_LANGUAGE);
    const char *own = traits_language_of_driver(call->program);
    const char *language = named ? traits_language_named(named) : source ? target_language_of(source) : NULL;
    /* A C++ driver takes a .c file for C++. */
    if (!named && g_strcmp0(language, "c") == 0 && g_str_equal(own, "cxx"))
        language = own;
    g_autofree char *real = source && wrapper_has_patterns(wrapper) ? fs_real_path(source) : NULL;
    const char *path = real ? path_below(real, wrapper->project) : NULL;
    const WrapperFlags *flags = find_flags(wrapper, language, path), *usual = wrapper->flags->pdata[0];
    flags = flags ? flags : find_flags(wrapper, own, path);
    return flags ? flags : find_flags(wrapper, usual->language, path);
}

static Meaning meaning_of(const CommandLine *line, const char *word)
{
    const char *value;
    const Flag *flag = traits_find_flag(line->traits, word, false, &value);
    return flag && value ? flag->means : 0;
}

static void add_gpu_names(GPtrArray *names, const CommandLine *line)
{
    list_each (const Argument, argument, line->arguments) {
        g_auto(GStrv) parts = argument->means & MEANS_GPU_ARCH ? g_strsplit_set(argument->text, "=,[]\"", -1) : NULL;
        strv_each (part, parts)
            if (*part)
                text_list_add_once(names, part);
    }
}

/* CMake names the job's own GPUs in each call, and that is no choice of the project's. */
static bool names_own_gpus(const CommandLine *line, const WrapperFlags *flags)
{
    g_autoptr(CommandLine) jobs = command_line_parse(line->traits, (Words)flags->flags, NULL, false);
    g_autoptr(GPtrArray) names = text_list_new();
    add_gpu_names(names, jobs);
    unsigned asked = names->len;
    add_gpu_names(names, line);
    return names->len > asked;
}

static void add_settings(GPtrArray *words, const CommandLine *line, const WrapperFlags *flags)
{
    if (!(line->means & MEANS_MACHINE))
        text_list_extend(words, (Words)flags->machine);
    Meaning given = line->means & (MEANS_GPU_ARCH | MEANS_HOST_COMPILER);
    strv_each (word, flags->flags) {
        Meaning means = meaning_of(line, word);
        if (!(means & given))
            g_ptr_array_add(words, g_strdup(word));
        given |= line->means & MEANS_ONE_GPU ? means & MEANS_GPU_ARCH : 0;
    }
}

/* For a tool that takes a compiler's flags as one argument. Its own first word may name a command. */
static void add_within(GPtrArray *command, const WrapperCall *call, const GPtrArray *settings)
{
    const char *option = call->line->traits->flags_within;
    g_autoptr(GString) inner = g_string_new(NULL);
    text_list_extend(command, call->arguments);
    strv_each (word, settings->pdata) {
        if (meaning_of(call->line, word) & MEANS_GPU_ARCH) {
            g_auto(GStrv) pair = g_strsplit(word, "=", 2);
            text_list_extend(command, (Words)pair);
        } else {
            g_string_append_printf(inner, "%s ", word);
        }
    }
    unsigned at;
    if (inner->len == 0)
        return;
    if (g_ptr_array_find_with_equal_func(command, option, g_str_equal, &at) && at + 1 < command->len) {
        g_autofree char *own = command->pdata[at + 1];
        command->pdata[at + 1] = g_strconcat(inner->str, own, NULL);
    } else {
        text_list_extend(command, WORDS(option, inner->str));
    }
}

/* A seed ends up in symbol names, so it must differ between outputs and stay the same between builds. */
static char *make_seed(const WrapperCall *call)
{
    const char *output = command_line_value(call->line, MEANS_OUTPUT);
    g_autofree char *all = output ? NULL : text_join(" ", call->arguments);
    g_autofree char *text = g_strconcat(call->folder, "/", output ? output : all, NULL);
    g_autofree char *digits = g_strndup(digest_of(text, strlen(text)).hex, 8);
    return g_strdup_printf("%" G_GUINT64_FORMAT, g_ascii_strtoull(digits, NULL, 16));
}

Wrapped wrapper_apply(const WrapperCall *call)
{
    const CommandLine *line = call->line;
    const WrapperFlags *flags = call->wrapper->flags->len > 0 ? choose_flags(call) : NULL;
    Wrapped wrapped = {text_list_of(WORDS(call->program)),
                       .names_own_gpus = flags && line->means & MEANS_GPU_ARCH && names_own_gpus(line, flags)};
    GPtrArray *command = wrapped.command;
    g_autoptr(GPtrArray) settings = text_list_new();
    if (flags && (!line->traits->flags_within || first_source(line)))
        add_settings(settings, line, flags);
    if (line->traits->flags_within) {
        add_within(command, call, settings);
        return wrapped;
    }
    text_list_extend(command, text_list_words(settings));

    bool has_files = line->means & MEANS_OUTPUT;
    list_each (const Argument, argument, line->arguments)
        has_files |= argument->is_operand;
    /* Temporary names hold the process id, and end up in objects. Kept files have fixed names, and in this folder they
     * stay behind when the compile runs as a unit. */
    bool keeps = line->traits->asks[ASK_KEEP_IN] && has_files && !(line->means & (MEANS_KEEP | MEANS_QUESTION));
    g_autofree char *seed = make_seed(call);
    wrapped.kept = keeps ? g_strconcat(UNIT_TMP "/kept-", seed, NULL) : NULL;
    if ((keeps || line->means & MEANS_RANDOM_NAMES) && !call->wrapper->lacks_seed)
        traits_ask(line->traits, command, ASK_SEED, seed);
    if (keeps)
        traits_ask(line->traits, command, ASK_KEEP_IN, wrapped.kept);
    text_list_extend(command, call->arguments);
    if (has_files && !(line->means & MEANS_NO_LINK))
        text_list_extend(command, (Words)call->wrapper->link);
    return wrapped;
}

void wrapped_clear(Wrapped *wrapped)
{
    g_clear_pointer(&wrapped->command, g_ptr_array_unref);
    g_clear_pointer(&wrapped->kept, g_free);
}
