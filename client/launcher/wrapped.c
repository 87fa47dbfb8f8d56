#include "client/launcher/wrapped.h"

#include "client/launcher/fallback.h"
#include "client/launcher/launcher.h"
#include "client/launcher/local_slots.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/command_line.h"
#include "common/observe/observation.h"
#include "common/project/target.h"
#include "common/project/wrapper.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    const Wrapper *wrapper;
    const char *program;
    Words arguments;
    const CommandLine *line;
} Call;

static Wrapper *load(const char *path, GError **error)
{
    g_autoptr(GBytes) script = fs_read_file(AT_FDCWD, path, GIB, error);
    const char *text = script ? strchrnul(g_bytes_get_data(script, NULL), '\n') : NULL;
    g_autoptr(json_t) json = text ? json_parse(text, strlen(text), path, error) : NULL;
    return shape_decode(&wrapper_shape, json, error);
}

/* The compiler's name beside the covered file, with or without a version; or NULL. */
static char *find_own_path(const Wrapper *wrapper, const char *program)
{
    g_autofree char *folder = g_path_get_dirname(wrapper->covered);
    g_autofree char *path = path_join(folder, path_name(program));
    char *version = strrchr(path_name(path), '-');
    if (access(path, X_OK) < 0 && version && g_ascii_isdigit(version[1]))
        *version = '\0';
    return access(path, X_OK) == 0 ? g_steal_pointer(&path) : NULL;
}

/* Compilers find their own files by the name that they are called by, so those keep their usual paths. */
static int run_bare(const Wrapper *wrapper, const char *program, Words arguments)
{
    const Traits *traits = traits_of(program);
    const char *value;
    const Flag *first = *arguments ? traits_find_flag(traits, *arguments, false, &value) : NULL;
    bool is_driver = wrapper->takes_own_path && !(first && first->means & MEANS_INNER_PASS);
    g_autofree char *own = is_driver ? find_own_path(wrapper, program) : NULL;
    g_autoptr(GPtrArray) command = text_list_of(WORDS(own ? own : program));
    if (own)
        traits_ask(traits, command, ASK_OWN_PATH, NULL);
    text_list_extend(command, arguments);
    g_setenv(WRAPPER_BARE, "1", true);
    execv(wrapper->real, (char **)command->pdata);
    fprintf(stderr, "accelfarm: cannot run %s: %s\n", program, g_strerror(errno));
    return EXIT_LAUNCHER;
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

static const WrapperFlags *choose_flags(const Call *call)
{
    const Wrapper *wrapper = call->wrapper;
    const char *source = first_source(call->line), *named = command_line_value(call->line, MEANS_LANGUAGE);
    const char *own = traits_language_of_driver(call->program);
    const char *language = named ? traits_language_named(named) : source ? target_language_of(source) : NULL;
    /* A C++ driver takes a .c file for C++. */
    if (!named && g_strcmp0(language, "c") == 0 && g_str_equal(own, "cxx"))
        language = own;
    bool has_patterns = false;
    list_each (const WrapperFlags, each, wrapper->flags)
        has_patterns |= each->pattern != NULL;
    g_autofree char *real = source && has_patterns ? fs_real_path(source) : NULL;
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
static void note_own_gpus(const CommandLine *line, const WrapperFlags *flags)
{
    g_autoptr(CommandLine) jobs = command_line_parse(line->traits, (Words)flags->flags, NULL, false);
    g_autoptr(GPtrArray) names = text_list_new();
    add_gpu_names(names, jobs);
    unsigned asked = names->len;
    add_gpu_names(names, line);
    if (names->len > asked)
        close(open(LAYOUT_ROOT "/home/" WRAPPER_OWN_GPUS, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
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
    if (line->means & MEANS_GPU_ARCH)
        note_own_gpus(line, flags);
}

/* For a tool that takes a compiler's flags as one argument. Its own first word may name a command. */
static void add_within(GPtrArray *command, const Call *call, const GPtrArray *settings)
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
static char *make_seed(const CommandLine *line, Words arguments)
{
    const char *output = command_line_value(line, MEANS_OUTPUT);
    g_autofree char *all = output ? NULL : text_join(" ", arguments);
    g_autofree char *folder = g_get_current_dir();
    g_autofree char *text = g_strconcat(folder, "/", output ? output : all, NULL);
    g_autofree char *digits = g_strndup(digest_of(text, strlen(text)).hex, 8);
    return g_strdup_printf("%" G_GUINT64_FORMAT, g_ascii_strtoull(digits, NULL, 16));
}

/* What stays in the job need not come through here a second time. */
static int launch(const Call *call, Words command)
{
    g_autoptr(CommandLine) line = command_line_parse(call->line->traits, command + 1, NULL, true);
    if (!launcher_stays_in_job(line))
        return launcher_run(command, &mode_in_job, NULL);
    /* The build runs as many steps as suit the whole farm, and links have only this worker. The linker inherits it. */
    bool links = line->means & MEANS_OUTPUT && !(line->means & MEANS_NO_LINK);
    auto_fd int core = links ? local_slot_take(UNIT_TMP, true) : -1;
    if (core >= 0)
        fcntl(core, F_SETFD, 0);
    return run_bare(call->wrapper, call->program, command + 1);
}

/* The launcher may become the compiler, and then cannot tidy up. */
static int launch_and_remove(const Call *call, Words command, const char *folder)
{
    int status = 0;
    g_mkdir_with_parents(folder, 0777);
    pid_t child = fork();
    if (child == 0)
        _exit(launch(call, command));
    bool ended = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
    fs_remove(AT_FDCWD, folder, NULL);
    return !ended ? EXIT_LAUNCHER : WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int run(const Call *call)
{
    const CommandLine *line = call->line;
    bool has_files = line->means & MEANS_OUTPUT;
    list_each (const Argument, argument, line->arguments)
        has_files |= argument->is_operand;
    g_autoptr(GPtrArray) command = text_list_of(WORDS(call->program)), settings = text_list_new();
    if (call->wrapper->flags->len > 0)
        add_settings(settings, line, choose_flags(call));
    if (line->traits->flags_within) {
        add_within(command, call, first_source(line) ? settings : g_ptr_array_remove_range(settings, 0, settings->len));
        return launch(call, text_list_words(command));
    }
    text_list_extend(command, text_list_words(settings));

    /* Temporary names hold the process id, and end up in objects. Kept files have fixed names, and in this folder they
     * stay behind when the compile runs as a unit. */
    bool keeps = line->traits->asks[ASK_KEEP_IN] && has_files && !(line->means & (MEANS_KEEP | MEANS_QUESTION));
    g_autofree char *seed = make_seed(line, call->arguments);
    g_autofree char *kept = g_strconcat(UNIT_TMP "/kept-", seed, NULL);
    if ((keeps || line->means & MEANS_RANDOM_NAMES) && !call->wrapper->lacks_seed)
        traits_ask(line->traits, command, ASK_SEED, seed);
    if (keeps)
        traits_ask(line->traits, command, ASK_KEEP_IN, kept);
    text_list_extend(command, call->arguments);
    if (has_files && !(line->means & MEANS_NO_LINK))
        text_list_extend(command, (Words)call->wrapper->link);
    return keeps ? launch_and_remove(call, text_list_words(command), kept) : launch(call, text_list_words(command));
}

int wrapped_run(Words argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Wrapper) wrapper = load(argv[0], &error);
    if (!wrapper) {
        fprintf(stderr, "accelfarm: %s\n", error->message);
        return EXIT_LAUNCHER;
    }
    /* The job's own links, such as cc, are in no unit. */
    g_autofree char *linked = path_below(argv[0], LAYOUT_PLAN) ? fs_read_link(AT_FDCWD, argv[0], NULL) : NULL;
    const char *program = linked ? linked : argv[0];
    /* Called through a link, such a compiler would look for its parts beside the link. */
    if (traits_of(wrapper->covered)->searches_own_folder)
        program = wrapper->covered;
    if (g_getenv(WRAPPER_BARE))
        return run_bare(wrapper, program, argv + 1);
    g_autoptr(CommandLine) line = command_line_parse(traits_of(program), argv + 1, NULL, true);
    /* Such a compiler makes programs that run on this worker. */
    if (line->means & MEANS_NATIVE && wrapper->flags->len == 0)
        return run_bare(wrapper, program, argv + 1);
    if (line->means & MEANS_NATIVE) {
        fputs("accelfarm: 'native' would mean the worker's hardware, not yours; set 'arch' in the manifest instead\n",
              stderr);
        return EXIT_FAILURE;
    }
    /* A unit's PATH has no such folder, and the compiler must find the same helpers here. */
    g_autoptr(GString) path = g_string_new(g_getenv("PATH"));
    if (g_string_replace(path, LAYOUT_PLAN "/bin:", "", 0) > 0)
        g_setenv("PATH", path->str, true);
    return run(&(Call){wrapper, program, argv + 1, line});
}
