#include "client/launcher/observed_child.h"

#include "common/base/fs.h"
#include "common/net/wire.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* For each of stdin, stdout, stderr and the socket that brings the listener: this process's end, and the child's. */
enum {
    SOCKET = 3,
    CHANNELS
};
typedef struct {
    int ours[CHANNELS], theirs[CHANNELS];
    sigset_t usual_mask;
} Channels;

static void channels_clear(Channels *channels)
{
    for (int i = 0; i < CHANNELS; i++) {
        fd_close(&channels->ours[i]);
        fd_close(&channels->theirs[i]);
    }
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Channels, channels_clear)

static bool open_pipe(int *reader, int *writer)
{
    int ends[2] = {-1, -1};
    bool opened = pipe2(ends, O_CLOEXEC) == 0;
    *reader = ends[0];
    *writer = ends[1];
    return opened;
}

static bool open_terminal(int *master, int *slave)
{
    struct termios modes;
    struct winsize window;
    *master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    *slave = *master < 0 || unlockpt(*master) < 0 ? -1 : ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*slave < 0 || tcgetattr(*slave, &modes) < 0)
        return false;
    modes.c_oflag &= ~(tcflag_t)OPOST;
    return tcsetattr(*slave, TCSANOW, &modes) == 0 &&
           (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0 || ioctl(*slave, TIOCSWINSZ, &window) == 0);
}

/* Without any, it gets one byte, whose absence afterwards shows that it was read. */
static bool open_input(GBytes *input, int *fd)
{
    auto_fd int writer = -1;
    if (!input)
        return open_pipe(fd, &writer) && write(writer, "\n", 1) == 1;
    *fd = memfd_create("stdin", MFD_CLOEXEC);
    return fs_write_all(*fd, g_bytes_get_data(input, NULL), g_bytes_get_size(input), "stdin", NULL) &&
           lseek(*fd, 0, SEEK_SET) == 0;
}

static bool open_channels(Channels *channels, GBytes *input)
{
    int pair[2] = {-1, -1};
    bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0;
    channels->ours[SOCKET] = pair[0];
    channels->theirs[SOCKET] = pair[1];
    /* Where the caller has closed one of its streams, a channel would take its number. */
    return paired && pair[0] > STDERR_FILENO && open_input(input, &channels->theirs[0]) &&
           open_pipe(&channels->ours[1], &channels->theirs[1]) &&
           (isatty(STDERR_FILENO) ? open_terminal : open_pipe)(&channels->ours[2], &channels->theirs[2]);
}

static G_GNUC_NORETURN void become(const ObservedChild *child, const Channels *channels, GBytes *filter)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(channels->theirs[fd], fd);
    sigprocmask(SIG_SETMASK, &channels->usual_mask, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    struct sock_fprog traps = {g_bytes_get_size(filter) / sizeof(struct sock_filter),
                               (void *)g_bytes_get_data(filter, NULL)};
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    /* From Linux 5.19, a signal does not interrupt a call that the observer is reading. */
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &traps);
    listener = listener >= 0 ? listener : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &traps);
    int cause = errno;
    if (wire_write(channels->theirs[SOCKET], &cause, sizeof cause, (int)listener) > 0 && listener >= 0) {
        execve(child->program, (char **)child->argv, (char **)child->environment);
        dprintf(STDERR_FILENO, "accelfarm: cannot run %s: %s\n", child->program, g_strerror(errno));
    }
    _exit(125);
}

static void drain(struct pollfd *event, GString *stream)
{
    char buffer[65536];
    ssize_t got;
    while ((got = read(event->fd, buffer, sizeof buffer)) > 0)
        g_string_append_len(stream, buffer, got);
    if (got == 0 || errno != EAGAIN)
        event->fd = -1;
}

static void follow(ObservedChild *child, pid_t pid, const Channels *channels, const sigset_t *endings)
{
    auto_fd int process = (int)syscall(SYS_pidfd_open, pid, 0), signals = signalfd(-1, endings, SFD_CLOEXEC);
    struct pollfd events[] = {
        {channels->ours[1], POLLIN}, {channels->ours[2], POLLIN}, {signals, POLLIN}, {process, POLLIN}};
    for (int i = 0; i < 2; i++)
        fcntl(events[i].fd, F_SETFL, O_NONBLOCK);
    while (!events[3].revents && (process >= 0 || events[0].fd >= 0 || events[1].fd >= 0) &&
           TEMP_FAILURE_RETRY(poll(events, G_N_ELEMENTS(events), -1)) > 0) {
        struct signalfd_siginfo signal;
        if (events[2].revents && read(signals, &signal, sizeof signal) > 0)
            kill(pid, (int)signal.ssi_signo);
        for (int i = 0; i < 2; i++)
            if (events[i].fd >= 0)
                drain(&events[i], child->streams[i]);
    }
    TEMP_FAILURE_RETRY(waitpid(pid, &child->status, 0));
}

/* With nobody listening, each of their calls would fail. */
static void leave_a_listener(int listener)
{
    if (fork() != 0)
        return;
    setsid();
    dup2(listener, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd < FD_SETSIZE; fd++)
        close(fd);
    observer_let_pass(STDIN_FILENO);
    _exit(0);
}

static void observe(ObservedChild *child, pid_t pid, const Channels *channels, int listener, const sigset_t *endings)
{
    Observer *observer = observer_start(fcntl(listener, F_DUPFD_CLOEXEC, 0), child->note, child->context);
    follow(child, pid, channels, endings);
    child->was_observed = observer_finish(observer);
    struct pollfd users = {listener, POLLIN};
    child->left_others = poll(&users, 1, 20) <= 0 || !(users.revents & POLLHUP);
    int unread = 1;
    child->wanted_input = !child->input && ioctl(channels->theirs[0], FIONREAD, &unread) == 0 && unread == 0;
}

bool observed_child_run(ObservedChild *child, GError **error)
{
    struct utsname system;
    if (uname(&system) == 0 && strverscmp(system.release, "5.8") < 0)
        return fail(error, FARM_ERROR_FORBIDDEN, "that takes Linux 5.8");
    g_auto(Channels) channels = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    g_autoptr(GBytes) filter = calls_filter_unconfined();
    if (!open_channels(&channels, child->input))
        return fail_errno(error, "cannot make its streams");
    sigset_t endings;
    sigemptyset(&endings);
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&endings, numbers[i]);
    sigprocmask(SIG_BLOCK, &endings, &channels.usual_mask);
    pid_t pid = fork();
    if (pid == 0)
        become(child, &channels, filter);
    int cause = errno;
    for (int i = 1; i < CHANNELS; i++)
        fd_close(&channels.theirs[i]);
    auto_fd int listener = -1;
    if (pid > 0)
        wire_read(channels.ours[SOCKET], &cause, sizeof cause, &listener);
    if (listener >= 0)
        observe(child, pid, &channels, listener, &endings);
    else if (pid > 0)
        waitpid(pid, NULL, 0);
    sigprocmask(SIG_SETMASK, &channels.usual_mask, NULL);
    if (child->left_others)
        leave_a_listener(listener);
    return listener >= 0 || fail(error, FARM_ERROR_FORBIDDEN, "seccomp: %s", g_strerror(cause));
}
