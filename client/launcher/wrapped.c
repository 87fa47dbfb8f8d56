#include "client/launcher/wrapped.h"

#include "client/launcher/fallback.h"
#include "client/launcher/launcher.h"
#include "client/launcher/local_slots.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/command_line.h"
#include "common/observe/observation.h"
#include "common/project/wrapper_call.h"

#include <errno.h>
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

/* What stays in the job need not come through here a second time. */
static int launch(const WrapperCall *call, Words command)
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
static int launch_and_remove(const WrapperCall *call, Words command, const char *folder)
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

static int run(const WrapperCall *call)
{
    g_auto(Wrapped) wrapped = wrapper_apply(call);
    if (wrapped.names_own_gpus)
        close(open(LAYOUT_ROOT "/home/" WRAPPER_OWN_GPUS, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    Words command = text_list_words(wrapped.command);
    return wrapped.kept ? launch_and_remove(call, command, wrapped.kept) : launch(call, command);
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
    g_autofree char *path = wrapper_search_path(g_getenv("PATH"));
    if (path)
        g_setenv("PATH", path, true);
    g_autofree char *folder = g_get_current_dir();
    return run(&(WrapperCall){wrapper, program, argv + 1, line, folder});
}
