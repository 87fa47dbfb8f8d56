#include "workers/sandbox/launch.h"

#include "common/base/bundle.h"
#include "common/base/fs.h"
#include "workers/sandbox/entry.h"
#include "workers/sandbox/filter.h"

#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* "nobody" on most systems, and the kernel's own choice for a user that owns nothing. */
#define UNPRIVILEGED_ID 65534

/* That user cannot reach root's folders, such as the worker's state. So root first mounts them here, in a namespace of
 * its own. Sandboxes have their own /sys/fs, if any, so nothing that they need lies below it. */
#define STAGE "/sys/fs"

/* ninja has one for each command. With the worker's own limit, a program that closes them all could take minutes. */
#define OPEN_FILES 16384

void sandbox_init_process(void)
{
    /* bubblewrap exits before the sandbox's first process does. Inheriting that one lets the worker wait for it. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    umask(022);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

uid_t sandbox_user(void)
{
    uid_t user = geteuid();
    return user == 0 ? UNPRIVILEGED_ID : user;
}

bool sandbox_give(int at, const char *name, GError **error)
{
    return geteuid() != 0 ||
           fchownat(at, name, UNPRIVILEGED_ID, UNPRIVILEGED_ID, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0 ||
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
    char *stage = g_strdup_printf(STAGE "/%u", staged->len / 2);
    g_ptr_array_add(staged, g_strdup(source));
    g_ptr_array_add(staged, g_strdup(stage));
    return stage;
}

char *launch_find_bwrap(GPtrArray *staged)
{
    g_autofree char *home = bundle_own_home(), *reachable = home ? launch_stage(staged, home) : NULL;
    return home ? g_build_filename(reachable, "bin/bwrap", NULL) : g_strdup("bwrap");
}

/* From here to set_up_child(), code runs between fork and exec, and may only make system calls. */
static void require(bool done, const char *complaint)
{
    if (done)
        return;
    ssize_t wrote G_GNUC_UNUSED = write(STDERR_FILENO, complaint, strlen(complaint));
    _exit(1);
}

static void mount_stage(const GPtrArray *staged)
{
    require(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
                mount("stage", STAGE, "tmpfs", 0, "mode=755") == 0,
            "root may not mount here; start the worker as an ordinary user\n");
    for (unsigned i = 0; i < staged->len; i += 2) {
        const char *source = staged->pdata[i], *stage = staged->pdata[i + 1];
        struct stat status;
        require(stat(source, &status) == 0 &&
                    (S_ISDIR(status.st_mode) ? mkdir(stage, 0755) : mknod(stage, S_IFREG | 0644, 0)) == 0 &&
                    mount(source, stage, NULL, MS_BIND | MS_REC, NULL) == 0,
                "cannot mount a folder for the sandbox\n");
    }
}

static void leave_root(const GPtrArray *staged)
{
    if (staged->len > 0)
        mount_stage(staged);
    require(syscall(SYS_setgroups, 0, NULL) == 0 && syscall(SYS_setgid, UNPRIVILEGED_ID) == 0 &&
                syscall(SYS_setuid, UNPRIVILEGED_ID) == 0,
            "cannot change from root to an unprivileged user\n");
}

static void set_up_child(void *data)
{
    signal(SIGPIPE, SIG_DFL);
    setsid();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES, OPEN_FILES});
    /* If the machine runs out of memory before the sandbox is measured, the kernel should end it and not the worker. */
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    ssize_t wrote G_GNUC_UNUSED = write(score, "1000", 4);
    if (geteuid() == 0)
        leave_root(data);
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

static int open_entry(GError **error)
{
    g_autofree char *path = fs_find_program("accelfarm-entry", error);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (path && fd < 0)
        fail_errno(error, "cannot read '%s'", path);
    return fd;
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
    auto_fd int filter = open_filter(error);
    auto_fd int entry = filter < 0 ? -1 : open_entry(error);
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
    /* bubblewrap's own environment shows in the sandbox's /proc, so it gets none. */
    return (errors == STDERR_MERGED || err >= 0) &&
           g_spawn_async_with_pipes_and_fds(NULL, argv, WORDS(NULL), G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH,
                                            set_up_child, (void *)staged, launched->input, out, err < 0 ? out : err,
                                            ours, theirs, G_N_ELEMENTS(ours), &launched->pid, NULL, NULL, NULL, error);
}

void launched_close(Launched *launched)
{
    int *all[] = {&launched->output[0], &launched->output[1], &launched->status,
                  &launched->input,     &launched->socket,    &launched->orders};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        fd_close(all[i]);
}
