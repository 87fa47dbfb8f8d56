#include "workers/sandbox/sandbox.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/wire.h"
#include "common/project/layout.h"
#include "workers/sandbox/entry.h"
#include "workers/sandbox/view.h"

#include <string.h>
#include <unistd.h>

#define QUICK_REALPATH "/dev/accelfarm-realpath.preload"
/* Each takes a mount, and bubblewrap reads the list of all mounts again for each. */
#define MAX_NEIGHBOURS 200

struct Sandbox {
    Words hidden;
    GPtrArray *argv;
    GPtrArray *staged;
    GPtrArray *sealed; /* file systems in memory, made read-only once all else is mounted */
    GStrv variables;
    Launched launched;
    mode_t umask;
    const System *system;
    bool has_quick_realpath;
};

void sandbox_option(Sandbox *sandbox, Words words)
{
    text_list_extend(sandbox->argv, words);
}

void sandbox_set_variable(Sandbox *sandbox, const char *name, const char *value)
{
    sandbox->variables = g_environ_setenv(sandbox->variables, name, value, true);
}

void sandbox_set_variables(Sandbox *sandbox, Words settings)
{
    strv_each (setting, settings) {
        g_auto(GStrv) pair = g_strsplit(setting, "=", 2);
        if (g_strv_length(pair) == 2 && *pair[0])
            sandbox_set_variable(sandbox, pair[0], pair[1]);
    }
}

void sandbox_set_umask(Sandbox *sandbox, mode_t mask)
{
    sandbox->umask = mask;
}

static void unseal_below(Sandbox *sandbox, const char *covered)
{
    for (unsigned i = sandbox->sealed->len; i > 0; i--)
        if (path_below(sandbox->sealed->pdata[i - 1], covered))
            g_ptr_array_remove_index(sandbox->sealed, i - 1);
}

void sandbox_bind(Sandbox *sandbox, const char *source, const char *destination, bool writable)
{
    g_autofree char *reachable = launch_stage(sandbox->staged, source);
    sandbox_option(sandbox, WORDS(writable ? "--bind" : "--ro-bind", reachable, destination));
    unseal_below(sandbox, destination);
}

static void mount_empty(Sandbox *sandbox, const char *folder)
{
    sandbox_option(sandbox, WORDS("--tmpfs", folder));
    unseal_below(sandbox, folder);
    text_list_add_once(sandbox->sealed, folder);
}

/* A mount over a file falls off when a new file is renamed to its name, which is how keys are replaced. So this puts
 * the file's folder together anew from its other entries. */
static bool mount_without_hidden(Sandbox *sandbox, const char *folder)
{
    auto_fd int fd = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : fs_list(fd, folder, NULL);
    if (!names || names->len > MAX_NEIGHBOURS)
        return false;
    mount_empty(sandbox, folder);
    strv_each (name, names->pdata) {
        g_autofree char *path = path_join(folder, name);
        g_autofree char *target = fs_read_link(fd, name, NULL);
        if (target)
            sandbox_option(sandbox, WORDS("--symlink", target, path));
        else if (!g_strv_contains(sandbox->hidden, path))
            sandbox_mount(sandbox, path);
        else if (g_file_test(path, G_FILE_TEST_IS_DIR))
            sandbox_option(sandbox, WORDS("--dir", path));
    }
    return true;
}

/* A folder comes before all that is within it. */
static GPtrArray *find_hidden_below(const Sandbox *sandbox, const char *root)
{
    GPtrArray *below = text_list_new();
    strv_each (path, sandbox->hidden)
        if (path_below(path, root) && *path_below(path, root) && g_file_test(path, G_FILE_TEST_EXISTS))
            g_ptr_array_add(below, g_strdup(path));
    g_ptr_array_sort(below, text_compare);
    return below;
}

void sandbox_mount(Sandbox *sandbox, const char *root)
{
    g_autofree char *source = system_path(sandbox->system, root);
    if (!g_file_test(source, G_FILE_TEST_EXISTS))
        return;
    sandbox_bind(sandbox, source, root, false);
    g_autoptr(GPtrArray) below = find_hidden_below(sandbox, root);
    g_autoptr(GPtrArray) done = text_list_new();
    strv_each (path, below->pdata) {
        g_autofree char *folder = g_path_get_dirname(path);
        if (path_any_holds(text_list_words(done), path))
            continue;
        if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
            mount_empty(sandbox, path);
            g_ptr_array_add(done, g_strdup(path));
        } else if (mount_without_hidden(sandbox, folder)) {
            g_ptr_array_add(done, g_steal_pointer(&folder));
        } else {
            sandbox_option(sandbox, WORDS("--ro-bind", "/dev/null", path));
        }
    }
}

void sandbox_offer_quick_realpath(Sandbox *sandbox)
{
    /* It is built for this machine's C library. */
    g_autofree char *library = sandbox->system ? NULL : fs_find_program(path_name(QUICK_REALPATH), NULL);
    sandbox->has_quick_realpath = library;
    if (library)
        sandbox_bind(sandbox, library, QUICK_REALPATH, false);
}

void sandbox_use_quick_realpath(Sandbox *sandbox)
{
    if (sandbox->has_quick_realpath)
        sandbox_set_variable(sandbox, "LD_PRELOAD", QUICK_REALPATH);
}

void sandbox_show(Sandbox *sandbox, const char *path)
{
    if (!sandbox->system && (!path_any_holds(view_system_roots, path) || path_any_holds(sandbox->hidden, path)))
        sandbox_mount(sandbox, path);
}

Sandbox *sandbox_new(Words hidden)
{
    return sandbox_new_on(NULL, NULL, hidden);
}

static void show_top_entry(Sandbox *sandbox, const char *path)
{
    g_autofree char *source = system_path(sandbox->system, path);
    g_autofree char *target = fs_read_link(AT_FDCWD, source, NULL);
    if (target)
        sandbox_option(sandbox, WORDS("--symlink", target, path));
    else
        sandbox_mount(sandbox, path);
}

Sandbox *sandbox_new_on(const char *top, const System *system, Words hidden)
{
    Sandbox *sandbox = g_new(Sandbox, 1);
    *sandbox = (Sandbox){hidden, text_list_new(),  text_list_new(), text_list_new(),
                         NULL,   LAUNCHED_NOTHING, LAYOUT_UMASK,    system};
    g_autofree char *bwrap = launch_find_bwrap(sandbox->staged);
    sandbox_option(sandbox, WORDS(bwrap, "--unshare-all", "--unshare-user", "--disable-userns", "--new-session",
                                  "--die-with-parent"));
    sandbox_option(sandbox, WORDS("--uid", "1000", "--gid", "1000", "--hostname", SANDBOX_HOST));
    sandbox_option(sandbox,
                   WORDS("--json-status-fd", G_STRINGIFY(ENTRY_STATUS_FD), "--seccomp", G_STRINGIFY(ENTRY_FILTER_FD)));
    if (top)
        sandbox_bind(sandbox, top, "/", true);
    else
        g_ptr_array_add(sandbox->sealed, g_strdup("/"));
    sandbox_option(sandbox, WORDS("--proc", "/proc", "--dev", "/dev", "--size", "268435456", "--tmpfs", "/dev/shm"));
    g_ptr_array_add(sandbox->sealed, g_strdup("/dev"));
    if (system)
        sandbox_set_variables(sandbox, text_list_words(system->variables));
    else
        sandbox_option(sandbox, WORDS("--ro-bind-try", VIEW_LOADER_CACHE, VIEW_LOADER_CACHE));
    strv_each (root, system ? NULL : view_system_roots)
        sandbox_mount(sandbox, root);
    strv_each (path, system ? text_list_words(system->shown) : view_top_folders)
        show_top_entry(sandbox, path);
    /* A unit's command finds nothing but the environment, whichever worker runs it. */
    if (system && !top)
        sandbox_bind(sandbox, system->lent, LAYOUT_LENT, false);
    return sandbox;
}

void sandbox_free(Sandbox *sandbox)
{
    if (sandbox->launched.pid)
        supervise_dismissal(&sandbox->launched, NULL);
    launched_close(&sandbox->launched);
    g_strfreev(sandbox->variables);
    g_ptr_array_unref(sandbox->argv);
    g_ptr_array_unref(sandbox->staged);
    g_ptr_array_unref(sandbox->sealed);
    g_free(sandbox);
}

bool sandbox_start(Sandbox *sandbox, ErrorStream errors, GError **error)
{
    strv_each (path, sandbox->sealed->pdata)
        sandbox_option(sandbox, WORDS("--remount-ro", path));
    sandbox_option(sandbox, WORDS("--chdir", "/", "--", ENTRY_PATH));
    char ready;
    return launch(text_list_words(sandbox->argv), sandbox->staged, errors, &sandbox->launched, error) &&
           (wire_read(sandbox->launched.socket, &ready, 1, NULL) == 1 ||
            supervise_dismissal(&sandbox->launched, error));
}

static void append_strings(GString *orders, Words strings)
{
    strv_each (string, strings)
        g_string_append_len(orders, string, (gssize)strlen(string) + 1);
}

static bool give_orders(Sandbox *sandbox, const Command *command, GError **error)
{
    const Launched *launched = &sandbox->launched;
    size_t traps_size = 0, input_size = 0;
    const char *traps = command->traps ? g_bytes_get_data(command->traps, &traps_size) : "";
    const char *input = command->input ? g_bytes_get_data(command->input, &input_size) : "";
    sandbox->variables = g_environ_setenv(sandbox->variables, "PWD", command->directory, false);
    /* The supervisor measures and names these limits; the kernel's stop what outruns it. */
    uint64_t more = command->limits.more_processes ? MAX_MORE_PROCESSES : 0;
    EntryOrders head = {2 * (uint64_t)command->limits.processes + more,
                        2 * (uint64_t)command->limits.disk,
                        traps_size,
                        g_strv_length((char **)command->argv),
                        g_strv_length(sandbox->variables),
                        sandbox->umask,
                        (uint64_t)command->service.port};
    g_autoptr(GString) orders =
        g_string_append_len(g_string_new_len((const char *)&head, sizeof head), traps, (gssize)traps_size);
    append_strings(orders, WORDS(command->directory));
    append_strings(orders, command->argv);
    append_strings(orders, (Words)sandbox->variables);
    return fs_write_all(launched->input, input, input_size, "stdin", error) &&
           lseek(launched->input, 0, SEEK_SET) == 0 &&
           futimens(launched->input, (struct timespec[]){{0}, {.tv_nsec = UTIME_OMIT}}) == 0 &&
           fs_write_all(launched->orders, orders->str, orders->len, "the command", error) &&
           (wire_write(launched->socket, "", 1, -1) == 1 || fail_errno(error, "the sandbox has gone"));
}

static int receive_descriptor(const Sandbox *sandbox)
{
    int fd = -1;
    char byte;
    wire_read(sandbox->launched.socket, &byte, 1, &fd);
    return fd;
}

static bool start_service(const Sandbox *sandbox, const Service *service, GError **error)
{
    int sockets[ENTRY_SERVICE_SOCKETS];
    size_t count = 0;
    while (count < G_N_ELEMENTS(sockets) && (sockets[count] = receive_descriptor(sandbox)) >= 0)
        count++;
    if (count == G_N_ELEMENTS(sockets)) {
        service->start(sockets, count, service->context);
        return true;
    }
    while (count > 0)
        close(sockets[--count]);
    return fail(error, FARM_ERROR_SYSTEM,
                "cannot listen on the sandbox's loopback; the worker may have too many open files");
}

static bool pass_listener(const Sandbox *sandbox, const Command *command, GError **error)
{
    int listener = receive_descriptor(sandbox);
    if (listener < 0)
        return fail(error, FARM_ERROR_SYSTEM,
                    "cannot observe the sandbox; that takes Linux 5.5, and no other seccomp listener above the worker");
    command->listen(listener, command->context);
    return true;
}

bool sandbox_run(Sandbox *sandbox, const Command *command, Outcome *outcome, GError **error)
{
    return (sandbox->launched.pid || sandbox_start(sandbox, command->errors, error)) &&
           give_orders(sandbox, command, error) &&
           (!command->service.port || start_service(sandbox, &command->service, error)) &&
           (!command->traps || pass_listener(sandbox, command, error)) &&
           supervise(&sandbox->launched, command, outcome, error);
}

/* give_orders() has set its time of last access to 0. */
bool sandbox_read_input(const Sandbox *sandbox)
{
    struct stat status;
    return fstat(sandbox->launched.input, &status) < 0 || status.st_atime != 0;
}
