#include "common/observe/observer.h"

#include "common/base/fs.h"
#include "common/base/latch.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

/* From Linux 6.6: the stopped thread and the observer hand one CPU back and forth. Older kernels refuse it. */
#define NOTIF_SET_FLAGS _IOW(SECCOMP_IOC_MAGIC, 4, uint64_t)
#define NOTIF_SYNC_WAKE_UP 1UL

#define PAGE 4096U

struct Observer {
    void (*note)(const Access *access, void *context);
    void *context;
    int listener;
    Latch *stop;
    GThread *thread;
    bool saw_start;
};

/* A read may not cross into a page that the program lacks, so it goes a page at a time. Sets errno where it fails. */
static bool read_string(pid_t pid, uint64_t address, char *text)
{
    for (size_t done = 0; done < PATH_MAX;) {
        size_t size = MIN(MIN(PAGE - (address + done) % PAGE, PATH_MAX - done), done ? PAGE : 256);
        if (process_vm_readv(pid, &(struct iovec){text + done, size}, 1,
                             &(struct iovec){(void *)(uintptr_t)(address + done), size}, 1, 0) < 0)
            return false;
        if (memchr(text + done, '\0', size))
            return true;
        done += size;
    }
    errno = EFAULT;
    return false;
}

/* The links below /proc/self lead to any file under another name. Where `given` goes through one, this puts the link's
 * name in `link`, and gives what comes after it. */
static const char *split_own_link(const char *given, bool follow, char *link, size_t room)
{
    static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    for (size_t fd = 0; follow && fd < G_N_ELEMENTS(streams); fd++)
        if (g_str_equal(given, streams[fd]) && g_snprintf(link, room, "fd/%zu", fd))
            return "";
    const char *name = g_str_has_prefix(given, "/dev/fd/")             ? given + strlen("/dev/")
                       : g_str_has_prefix(given, "/proc/self/")        ? given + strlen("/proc/self/")
                       : g_str_has_prefix(given, "/proc/thread-self/") ? given + strlen("/proc/thread-self/")
                                                                       : NULL;
    if (!name)
        return NULL;
    size_t digits = g_str_has_prefix(name, "fd/") ? strspn(name + 3, G_CSET_DIGITS) : 0;
    size_t length = digits ? 3 + digits : g_str_has_prefix(name, "cwd") ? 3 : g_str_has_prefix(name, "root") ? 4 : 0;
    if (length == 0 || length >= room || (name[length] ? name[length] != '/' : !follow))
        return NULL;
    g_strlcpy(link, name, length + 1);
    return name + length;
}

/* Makes a path absolute, as the stopped thread means it. `path` has room for two paths. */
static bool locate(const struct seccomp_notif *stopped, int folder_at, const char *given, bool follow, char *path)
{
    char name[24] = "", link[64];
    int folder = folder_at == NO_ARGUMENT ? AT_FDCWD : (int)stopped->data.args[folder_at];
    const char *rest = *given == '/' ? split_own_link(given, follow, name, sizeof name) : given;
    if (!rest)
        return g_strlcpy(path, given, PATH_MAX);
    if (!*name)
        g_snprintf(name, sizeof name, folder == AT_FDCWD ? "cwd" : "fd/%d", folder);
    g_snprintf(link, sizeof link, "/proc/%u/%s", stopped->pid, name);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length < 0)
        return false;
    rest += strspn(rest, "/");
    if (*rest && path[length - 1] != '/')
        path[length++] = '/';
    memcpy(path + length, rest, strlen(rest) + 1);
    return true;
}

static bool read_argument(const struct seccomp_notif *stopped, int at, char *text)
{
    *text = '\0';
    return at == NO_ARGUMENT || !stopped->data.args[at] ||
           read_string((pid_t)stopped->pid, stopped->data.args[at], text);
}

static void read_open_flags(uint64_t flags, Access *access)
{
    access->follow = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    access->creates = flags & O_CREAT;
    access->appends = flags & O_APPEND;
    if (flags & (O_PATH | O_DIRECTORY))
        access->kind = ACCESS_PROBE;
    else if (access->creates && (flags & O_EXCL))
        access->kind = ACCESS_CREATE;
    else if (access->creates && (flags & O_TRUNC))
        access->kind = ACCESS_OVERWRITE;
    else if (access->creates || (flags & O_ACCMODE) != O_RDONLY)
        access->kind = ACCESS_UPDATE;
}

/* False where the call cannot have touched a path: it has a bad argument, or is about a pipe. */
static bool decode(const Call *call, const struct seccomp_notif *stopped, Access *access, char *path, char *other)
{
    *access = (Access){call->kind, path, other, call->follow};
    if (call->kind == ACCESS_CONNECT) {
        access->kind = ACCESS_UNKNOWN;
        /* libc asks these for users' names. */
        return !read_string((pid_t)stopped->pid, stopped->data.args[1] + offsetof(struct sockaddr_un, sun_path),
                            path) ||
               !path_any_holds(WORDS("/var/run/nscd", "/run/systemd/userdb", "/var/lib/sss/pipes"), path);
    }
    if (call->open_flags != NO_ARGUMENT)
        read_open_flags(stopped->data.args[call->open_flags], access);
    if (call->at_flags != NO_ARGUMENT && (stopped->data.args[call->at_flags] & AT_SYMLINK_NOFOLLOW))
        access->follow = false;
    char given[PATH_MAX];
    bool read = read_argument(stopped, call->path, given);
    /* This is how libc asks about an open file, which is no news. */
    if (read && !*given && access->kind == ACCESS_PROBE)
        return false;
    read = read && locate(stopped, call->folder, given, access->follow, path);
    if (read && call->kind == ACCESS_MAKE_LINK)
        read = read_argument(stopped, call->other, other);
    else if (read && call->other != NO_ARGUMENT)
        read = read_argument(stopped, call->other, given) && locate(stopped, call->other_folder, given, false, other);
    bool exchanges = g_str_equal(call->name, "renameat2") && (stopped->data.args[4] & RENAME_EXCHANGE);
    if (read && !exchanges)
        return *path == '/';
    access->kind = ACCESS_UNKNOWN;
    return read || (errno != EFAULT && errno != ENOENT && errno != ESRCH);
}

static void handle(Observer *observer, const struct seccomp_notif *stopped)
{
    const Call *call = calls_find(stopped->data.arch, stopped->data.nr);
    char path[2 * PATH_MAX], other[2 * PATH_MAX];
    Access access = {ACCESS_UNKNOWN};
    if (!call || decode(call, stopped, &access, path, other)) {
        observer->saw_start |= access.kind != ACCESS_UNKNOWN;
        observer->note(&access, observer->context);
    }
    ioctl(observer->listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = stopped->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

static void *observe(void *data)
{
    Observer *observer = data;
    struct pollfd events[] = {{observer->listener, POLLIN, 0}, {latch_fd(observer->stop), POLLIN, 0}};
    ioctl(observer->listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
    while (TEMP_FAILURE_RETRY(poll(events, 2, -1)) > 0 && (events[0].revents & POLLIN)) {
        struct seccomp_notif stopped = {0};
        if (ioctl(observer->listener, SECCOMP_IOCTL_NOTIF_RECV, &stopped) == 0)
            handle(observer, &stopped);
    }
    return NULL;
}

Observer *observer_start(int listener, void (*note)(const Access *access, void *context), void *context)
{
    Observer *observer = g_new(Observer, 1);
    *observer = (Observer){note, context, listener, latch_new()};
    observer->thread = g_thread_new("observer", observe, observer);
    return observer;
}

static void ignore(const Access *access G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
}

void observer_let_pass(int listener)
{
    Observer observer = {ignore, NULL, listener, latch_new()};
    observe(&observer);
    latch_free(observer.stop);
}

bool observer_finish(Observer *observer)
{
    latch_set(observer->stop);
    g_thread_join(observer->thread);
    bool saw_start = observer->saw_start;
    latch_free(observer->stop);
    fd_close(&observer->listener);
    g_free(observer);
    return saw_start;
}
