#include "client/launcher/wrapped.h"

#include "client/launcher/fallback.h"
#include "client/launcher/launcher.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/compilers/command_line.h"
#include "common/observe/observation.h"
#include "common/project/wrapper.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static Wrapper *load(const char *path, GError **error)
{
    g_autoptr(GBytes) script = fs_read_file(AT_FDCWD, path, GIB, error);
    const char *text = script ? strchrnul(g_bytes_get_data(script, NULL), '\n') : NULL;
    g_autoptr(json_t) json = text ? json_parse(text, strlen(text), path, error) : NULL;
    return shape_decode(&wrapper_shape, json, error);
}

static Words choose_command(const Wrapper *wrapper, const CommandLine *line)
{
    GStrv command = wrapper->command;
    list_each (const Argument, argument, wrapper->exceptions->len > 0 ? line->arguments : NULL) {
        g_autofree char *path = argument->is_operand ? fs_real_path(argument->text) : NULL;
        list_each (const WrapperException, exception, wrapper->exceptions)
            command = g_strcmp0(exception->path, path) == 0 ? exception->command : command;
    }
    return (Words)command;
}

static bool gives_way(const CommandLine *line, const char *word)
{
    const char *value;
    const Flag *flag = traits_find_flag(line->traits, word, false, &value);
    return flag && value && flag->means & line->means & (MEANS_GPU_ARCH | MEANS_HOST_COMPILER);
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

/* The launcher may become the compiler, and then cannot tidy up. */
static int run_and_remove(Words command, const char *folder)
{
    int status = 0;
    g_mkdir_with_parents(folder, 0777);
    pid_t child = fork();
    if (child == 0)
        _exit(launcher_run(command, &mode_in_job, NULL));
    bool ended = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
    fs_remove(AT_FDCWD, folder, NULL);
    return !ended ? EXIT_LAUNCHER : WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int run(const Wrapper *wrapper, const CommandLine *line, Words arguments)
{
    bool has_files = line->means & MEANS_OUTPUT;
    list_each (const Argument, argument, line->arguments)
        has_files |= argument->is_operand;
    g_autoptr(GPtrArray) command = text_list_new();
    strv_each (word, choose_command(wrapper, line))
        if (!gives_way(line, word))
            g_ptr_array_add(command, g_strdup(word));

    /* Temporary names hold the process id, and end up in objects. Kept files have fixed names, and in this folder they
     * stay behind when the compile runs as a unit. */
    bool keeps = line->traits->asks[ASK_KEEP_IN] && has_files && !(line->means & (MEANS_KEEP | MEANS_QUESTION));
    g_autofree char *seed = make_seed(line, arguments);
    g_autofree char *kept = g_strconcat(UNIT_TMP "/kept-", seed, NULL);
    if ((keeps || line->means & MEANS_RANDOM_NAMES) && !wrapper->lacks_seed)
        traits_ask(line->traits, command, ASK_SEED, seed);
    if (keeps)
        traits_ask(line->traits, command, ASK_KEEP_IN, kept);
    text_list_extend(command, arguments);
    if (has_files && !(line->means & MEANS_NO_LINK))
        text_list_extend(command, (Words)wrapper->link);
    return keeps ? run_and_remove(text_list_words(command), kept)
                 : launcher_run(text_list_words(command), &mode_in_job, NULL);
}

int wrapped_run(Words argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Wrapper) wrapper = load(argv[0], &error);
    if (!wrapper) {
        fprintf(stderr, "accelfarm: %s\n", error->message);
        return EXIT_LAUNCHER;
    }
    g_autoptr(CommandLine) line = command_line_parse(traits_of(*wrapper->command), argv + 1, NULL, true);
    if (line->means & MEANS_NATIVE) {
        fputs("accelfarm: 'native' would mean the worker's hardware, not yours; set 'arch' in the manifest instead\n",
              stderr);
        return EXIT_FAILURE;
    }
    /* The compiler's own helpers must not come back here. */
    g_autoptr(GString) path = g_string_new(g_getenv("PATH"));
    if (g_string_replace(path, LAYOUT_PLAN "/bin:", "", 0) > 0)
        g_setenv("PATH", path->str, true);
    return run(wrapper, line, argv + 1);
}
