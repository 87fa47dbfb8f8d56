#include "workers/unit/observer.h"

#include "common/fs.h"
#include "workers/sandbox/filter.h"

#include <errno.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

/* From Linux 6.6: the stopped thread and the observer hand one CPU back and forth. Older kernels refuse it. */
#define NOTIF_SET_FLAGS _IOW(SECCOMP_IOC_MAGIC, 4, uint64_t)
#define NOTIF_SYNC_WAKE_UP 1UL

#define NONE (-1)
#define PAGE 4096U

/* Positions among a call's arguments. */
typedef struct {
    const char *name;
    AccessKind kind;
    int8_t folder, path, other_folder, other;
    int8_t at_flags, open_flags;
    bool follow;
} Call;

#define PLAIN(name, kind, follow)                                                                                      \
    {                                                                                                                  \
        name, kind, NONE, 0, NONE, NONE, NONE, NONE, follow                                                            \
    }
#define AT(name, kind, at_flags, follow)                                                                               \
    {                                                                                                                  \
        name, kind, 0, 1, NONE, NONE, at_flags, NONE, follow                                                           \
    }

/* clang-format off */
static const Call calls[] = {
    {"open",       ACCESS_READ,      NONE, 0,    NONE, NONE, NONE, 1,    true},
    {"openat",     ACCESS_READ,      0,    1,    NONE, NONE, NONE, 2,    true},
    {"read",       ACCESS_READ,      0,    NONE, NONE, NONE, NONE, NONE, true},
    {"readv",      ACCESS_READ,      0,    NONE, NONE, NONE, NONE, NONE, true},
    {"splice",     ACCESS_READ,      0,    NONE, NONE, NONE, NONE, NONE, true},
    {"getdents",   ACCESS_LIST,      0,    NONE, NONE, NONE, NONE, NONE, true},
    {"getdents64", ACCESS_LIST,      0,    NONE, NONE, NONE, NONE, NONE, true},
    {"rename",     ACCESS_RENAME,    NONE, 0,    NONE, 1,    NONE, NONE, false},
    {"renameat",   ACCESS_RENAME,    0,    1,    2,    3,    NONE, NONE, false},
    {"renameat2",  ACCESS_RENAME,    0,    1,    2,    3,    NONE, NONE, false},
    {"link",       ACCESS_HARD_LINK, NONE, 0,    NONE, 1,    NONE, NONE, true},
    {"linkat",     ACCESS_HARD_LINK, 0,    1,    2,    3,    NONE, NONE, true},
    {"symlink",    ACCESS_MAKE_LINK, NONE, 1,    NONE, 0,    NONE, NONE, false},
    {"symlinkat",  ACCESS_MAKE_LINK, 1,    2,    NONE, 0,    NONE, NONE, false},
    PLAIN("execve", ACCESS_RUN, true),         AT("execveat", ACCESS_RUN, 4, true),
    PLAIN("stat", ACCESS_PROBE, true),         AT("newfstatat", ACCESS_PROBE, 3, true),
    PLAIN("lstat", ACCESS_PROBE, false),       AT("statx", ACCESS_PROBE, 2, true),
    PLAIN("access", ACCESS_PROBE, true),       AT("faccessat", ACCESS_PROBE, NONE, true),
    PLAIN("chdir", ACCESS_PROBE, true),        AT("faccessat2", ACCESS_PROBE, 3, true),
    PLAIN("readlink", ACCESS_PROBE, false),    AT("readlinkat", ACCESS_PROBE, NONE, false),
    PLAIN("statfs", ACCESS_PROBE, true),       AT("utimensat", ACCESS_UPDATE, 3, true),
    PLAIN("getxattr", ACCESS_PROBE, true),     PLAIN("lgetxattr", ACCESS_PROBE, false),
    PLAIN("listxattr", ACCESS_PROBE, true),    PLAIN("llistxattr", ACCESS_PROBE, false),
    PLAIN("chown", ACCESS_PROBE, true),        AT("fchownat", ACCESS_PROBE, 4, true),
    PLAIN("chmod", ACCESS_UPDATE, true),       AT("fchmodat", ACCESS_UPDATE, NONE, true),
    PLAIN("truncate", ACCESS_UPDATE, true),    PLAIN("creat", ACCESS_OVERWRITE, true),
    PLAIN("utime", ACCESS_UPDATE, true),       PLAIN("utimes", ACCESS_UPDATE, true),
    PLAIN("mknod", ACCESS_CREATE, false),      AT("mknodat", ACCESS_CREATE, NONE, false),
    PLAIN("mkdir", ACCESS_MAKE_FOLDER, false), AT("mkdirat", ACCESS_MAKE_FOLDER, NONE, false),
    PLAIN("unlink", ACCESS_REMOVE, false),     AT("unlinkat", ACCESS_REMOVE, NONE, false),
    PLAIN("rmdir", ACCESS_REMOVE, false),      AT("openat2", ACCESS_UNKNOWN, NONE, true),
};
/* clang-format on */

typedef struct {
    GBytes *program;
    GHashTable *by_number;
} Traps;

struct Observer {
    const Traps *traps;
    void (*note)(const Access *access, void *context);
    void *context;
    int listener;
    Latch *stop;
    GThread *thread;
    bool saw_start;
};

static void *compile_traps(void *data G_GNUC_UNUSED)
{
    static Traps traps;
    scmp_filter_ctx filter = filter_new();
    traps.by_number = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        int number = seccomp_syscall_resolve_name(calls[i].name);
        if (number < 0)
            continue;
        g_hash_table_insert(traps.by_number, GINT_TO_POINTER(number), (void *)&calls[i]);
        /* Stdin is the one file that is read without being opened. */
        if (calls[i].kind == ACCESS_READ && calls[i].path == NONE)
            seccomp_rule_add(filter, SCMP_ACT_NOTIFY, number, 1, SCMP_A0_32(SCMP_CMP_EQ, STDIN_FILENO));
        /* With this flag they are how libc asks about an open file, which is no news. */
        else if (calls[i].kind == ACCESS_PROBE && calls[i].at_flags != NONE)
            seccomp_rule_add(filter, SCMP_ACT_NOTIFY, number, 1,
                             SCMP_CMP((unsigned)calls[i].at_flags, SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, 0));
        else
            seccomp_rule_add(filter, SCMP_ACT_NOTIFY, number, 0);
    }
    traps.program = filter_finish(filter);
    return &traps;
}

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

/* `path` has room for two paths. */
static bool read_path(const struct seccomp_notif *stopped, int folder_at, int path_at, char *path)
{
    char given[PATH_MAX] = "", link[64];
    if (path_at != NONE && stopped->data.args[path_at] &&
        !read_string((pid_t)stopped->pid, stopped->data.args[path_at], given))
        return false;
    int folder = folder_at == NONE ? AT_FDCWD : (int)stopped->data.args[folder_at];
    if (g_strv_contains(WORDS("/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"), given)) {
        folder = STDIN_FILENO;
        *given = '\0';
    }
    ssize_t length = 0;
    if (*given != '/') {
        if (folder == AT_FDCWD)
            g_snprintf(link, sizeof link, "/proc/%u/cwd", stopped->pid);
        else
            g_snprintf(link, sizeof link, "/proc/%u/fd/%d", stopped->pid, folder);
        length = readlink(link, path, PATH_MAX - 1);
        if (length < 0)
            return false;
        if (*given)
            path[length++] = '/';
    }
    memcpy(path + length, given, strlen(given) + 1);
    return true;
}

static void read_open_flags(uint64_t flags, Access *access)
{
    access->follow = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    access->creates = flags & O_CREAT;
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
    *access = (Access){call->kind, path, other, call->follow, false};
    if (call->open_flags != NONE)
        read_open_flags(stopped->data.args[call->open_flags], access);
    if (call->at_flags != NONE && (stopped->data.args[call->at_flags] & AT_SYMLINK_NOFOLLOW))
        access->follow = false;
    bool read = read_path(stopped, call->folder, call->path, path) &&
                (call->other == NONE || (call->kind == ACCESS_MAKE_LINK
                                             ? read_string((pid_t)stopped->pid, stopped->data.args[call->other], other)
                                             : read_path(stopped, call->other_folder, call->other, other)));
    if (read)
        return *path == '/';
    access->kind = ACCESS_UNKNOWN;
    return errno != EFAULT && errno != ENOENT && errno != ESRCH;
}

static void handle(Observer *observer, const struct seccomp_notif *stopped)
{
    const Call *call = g_hash_table_lookup(observer->traps->by_number, GINT_TO_POINTER(stopped->data.nr));
    char path[2 * PATH_MAX], other[2 * PATH_MAX];
    Access access;
    if (call && decode(call, stopped, &access, path, other)) {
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

static void start_listening(int listener, void *context)
{
    Observer *observer = context;
    observer->listener = listener;
    observer->thread = g_thread_new("observer", observe, observer);
}

Observer *observer_start(Command *command, void (*note)(const Access *access, void *context), void *context,
                         GError **error)
{
    static GOnce once = G_ONCE_INIT;
    const Traps *traps = g_once(&once, compile_traps, NULL);
    if (!traps->program) {
        fail(error, FARM_ERROR_SYSTEM, "cannot observe a sandbox; that takes libseccomp 2.5 or later");
        return NULL;
    }
    Observer *observer = g_new(Observer, 1);
    *observer = (Observer){traps, note, context, -1, latch_new()};
    command->traps = traps->program;
    command->listen = start_listening;
    command->listen_context = observer;
    return observer;
}

bool observer_finish(Observer *observer)
{
    latch_set(observer->stop);
    if (observer->thread)
        g_thread_join(observer->thread);
    bool saw_start = observer->saw_start;
    latch_free(observer->stop);
    fd_close(&observer->listener);
    g_free(observer);
    return saw_start;
}
