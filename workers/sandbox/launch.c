#include "workers/sandbox/launch.h"

#include "common/base/bundle.h"
#include "common/base/fs.h"
#include "common/project/layout.h"
#include "workers/sandbox/entry.h"
#include "workers/sandbox/filter.h"

#include <pty.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

void sandbox_init_process(void)
{
    /* bubblewrap exits before the sandbox's first process does. Inheriting that one lets the worker wait for it. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    umask(LAYOUT_UMASK);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

uid_t sandbox_user(void)
{
    uid_t user = geteuid();
    return user == 0 ? ENTRY_UNPRIVILEGED_ID : user;
}

bool sandbox_give(int at, const char *name, GError **error)
{
    return geteuid() != 0 ||
           fchownat(at, name, ENTRY_UNPRIVILEGED_ID, ENTRY_UNPRIVILEGED_ID, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0 ||
           fail_errno(error, "cannot hand '%s' to the sandbox's user", name);
}

static bool is_open_to_all(const char *path)
{
    g_autofree char *folder = g_strdup(path);
    struct stat status;
    for (char *slash; (slash = strrchr(folder, '/')) && slash != folder;) {
        *slash = '\0';
        if (stat(folder, &status) < 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

char *launch_stage(GPtrArray *staged, const char *source)
{
    if (geteuid() != 0 || is_open_to_all(source))
        return g_strdup(source);
    char *stage = g_strdup_printf(ENTRY_STAGE "/%u", staged->len / 2);
    g_ptr_array_add(staged, g_strdup(source));
    g_ptr_array_add(staged, g_strdup(stage));
    return stage;
}

char *launch_find_bwrap(GPtrArray *staged)
{
    g_autofree char *home = bundle_own_home(), *reachable = home ? launch_stage(staged, home) : NULL;
    return home ? g_build_filename(reachable, "bin/bwrap", NULL) : g_strdup("bwrap");
}

static void *compile_filter(void *data G_GNUC_UNUSED)
{
    return filter_for_sandbox(seccomp_arch_native());
}

static int open_filter(GError **error)
{
    static GOnce once = G_ONCE_INIT;
    GBytes *program = g_once(&once, compile_filter, NULL);
    auto_fd int fd = memfd_create("filter", MFD_CLOEXEC);
    if (program && pwrite(fd, g_bytes_get_data(program, NULL), g_bytes_get_size(program), 0) > 0)
        return g_steal_fd(&fd);
    return fail_errno_fd(error, "cannot make the sandbox's seccomp filter");
}

/* Returns the end for writing. The sandbox's user must own the pipe to open it again as /dev/stdout. */
static int open_pipe(int *reading, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno_fd(error, "cannot make a pipe");
    sandbox_give(ends[1], "", NULL);
    *reading = ends[0];
    return ends[1];
}

/* The same for a terminal, which passes bytes on unchanged. */
static int open_terminal(int *reading, GError **error)
{
    struct termios raw;
    *reading = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    auto_fd int fd =
        *reading >= 0 && unlockpt(*reading) == 0 ? ioctl(*reading, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (fd < 0 || tcgetattr(fd, &raw) < 0)
        return fail_errno_fd(error, "cannot make a terminal");
    cfmakeraw(&raw);
    tcsetattr(fd, TCSANOW, &raw);
    sandbox_give(fd, "", NULL);
    return g_steal_fd(&fd);
}

static int open_entry(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? fd : fail_errno_fd(error, "cannot read '%s'", path);
}

/* Returns the entry's end of the socket. */
static int open_channels(Launched *launched, GError **error)
{
    int ends[2];
    launched->input = memfd_create("stdin", MFD_CLOEXEC);
    launched->orders = memfd_create("orders", MFD_CLOEXEC);
    if (launched->input < 0 || launched->orders < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno_fd(error, "cannot make a socket for the sandbox");
    launched->socket = ends[0];
    return ends[1];
}

bool launch(Words argv, const GPtrArray *staged, ErrorStream errors, Launched *launched, GError **error)
{
    g_autofree char *program = fs_find_program("accelfarm-entry", error);
    auto_fd int filter = program ? open_filter(error) : -1;
    auto_fd int entry = filter < 0 ? -1 : open_entry(program, error);
    auto_fd int socket = entry < 0 ? -1 : open_channels(launched, error);
    auto_fd int status = socket < 0 ? -1 : open_pipe(&launched->status, error);
    auto_fd int out = status < 0 ? -1 : open_pipe(&launched->output[0], error);
    if (out < 0)
        return false;
    auto_fd int err = errors == STDERR_MERGED
                          ? -1
                          : (errors == STDERR_TERMINAL ? open_terminal : open_pipe)(&launched->output[1], error);
    const int ours[] = {status, filter, entry, socket, launched->orders};
    const int theirs[] = {ENTRY_STATUS_FD, ENTRY_FILTER_FD, ENTRY_PROGRAM_FD, ENTRY_SOCKET_FD, ENTRY_ORDERS_FD};
    g_autoptr(GPtrArray) words = text_list_of(WORDS(program, ENTRY_OUTSIDE));
    text_list_extend(words, text_list_words(staged));
    text_list_extend(words, WORDS(""));
    text_list_extend(words, argv);
    /* GLib closes the streams' own numbers in the child, after it has put the others in their places. */
    auto_fd int input = fcntl(launched->input, F_DUPFD_CLOEXEC, ENTRY_ORDERS_FD + 1);
    auto_fd int output = fcntl(out, F_DUPFD_CLOEXEC, ENTRY_ORDERS_FD + 1);
    auto_fd int messages = fcntl(err < 0 ? out : err, F_DUPFD_CLOEXEC, ENTRY_ORDERS_FD + 1);
    if (errors != STDERR_MERGED && err < 0)
        return false;
    if (input < 0 || output < 0 || messages < 0)
        return fail_errno(error, "cannot make the sandbox's streams");
    /* With these flags GLib does not fork, which would copy the tables of all the worker's memory. */
    GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_LEAVE_DESCRIPTORS_OPEN | G_SPAWN_FILE_AND_ARGV_ZERO;
    return g_spawn_async_with_pipes_and_fds(NULL, text_list_words(words), NULL, flags, NULL, NULL, input, output,
                                            messages, ours, theirs, G_N_ELEMENTS(ours), &launched->pid, NULL, NULL,
                                            NULL, error);
}

void launched_close(Launched *launched)
{
    int *all[] = {&launched->output[0], &launched->output[1], &launched->status,
                  &launched->input,     &launched->socket,    &launched->orders};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        fd_close(all[i]);
}
