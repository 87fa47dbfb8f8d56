#include "common/observe/calls.h"

#include "common/base/fs.h"
#include "common/base/text.h"

#include <sys/mman.h>
#include <unistd.h>

/* On every architecture. libseccomp learned its name only in 2.5.5. */
#define NUMBER_OF_FCHMODAT2 452

#define NONE NO_ARGUMENT
/* clang-format off */
#define PLAIN(name, kind, follow)        {name, kind, NONE, 0, NONE, NONE, NONE,     NONE, follow}
#define AT(name, kind, at_flags, follow) {name, kind, 0,    1, NONE, NONE, at_flags, NONE, follow}

static const Call watched[] = {
    {"open",              ACCESS_READ,      NONE, 0,    NONE, NONE, NONE, 1,    true},
    {"openat",            ACCESS_READ,      0,    1,    NONE, NONE, NONE, 2,    true},
    {"mmap",              ACCESS_LOAD,      4,    NONE, NONE, NONE, NONE, NONE, true},
    {"getdents",          ACCESS_LIST,      0,    NONE, NONE, NONE, NONE, NONE, true},
    {"getdents64",        ACCESS_LIST,      0,    NONE, NONE, NONE, NONE, NONE, true},
    {"inotify_add_watch", ACCESS_PROBE,     NONE, 1,    NONE, NONE, NONE, NONE, true},
    {"rename",            ACCESS_RENAME,    NONE, 0,    NONE, 1,    NONE, NONE, false},
    {"renameat",          ACCESS_RENAME,    0,    1,    2,    3,    NONE, NONE, false},
    {"renameat2",         ACCESS_RENAME,    0,    1,    2,    3,    NONE, NONE, false},
    {"link",              ACCESS_HARD_LINK, NONE, 0,    NONE, 1,    NONE, NONE, true},
    {"linkat",            ACCESS_HARD_LINK, 0,    1,    2,    3,    NONE, NONE, true},
    {"symlink",           ACCESS_MAKE_LINK, NONE, 1,    NONE, 0,    NONE, NONE, false},
    {"symlinkat",         ACCESS_MAKE_LINK, 1,    2,    NONE, 0,    NONE, NONE, false},
    PLAIN("execve", ACCESS_RUN, true),         AT("execveat", ACCESS_RUN, 4, true),
    PLAIN("stat", ACCESS_PROBE, true),         AT("newfstatat", ACCESS_PROBE, 3, true),
    PLAIN("lstat", ACCESS_PROBE, false),       AT("statx", ACCESS_PROBE, 2, true),
    PLAIN("access", ACCESS_PROBE, true),       AT("faccessat", ACCESS_PROBE, NONE, true),
    PLAIN("chdir", ACCESS_PROBE, true),        AT("faccessat2", ACCESS_PROBE, 3, true),
    PLAIN("readlink", ACCESS_PROBE, false),    AT("readlinkat", ACCESS_PROBE, NONE, false),
    PLAIN("statfs", ACCESS_PROBE, true),       AT("name_to_handle_at", ACCESS_PROBE, NONE, true),
    PLAIN("getxattr", ACCESS_PROBE, true),     PLAIN("lgetxattr", ACCESS_PROBE, false),
    PLAIN("listxattr", ACCESS_PROBE, true),    PLAIN("llistxattr", ACCESS_PROBE, false),
    PLAIN("setxattr", ACCESS_UPDATE, true),    PLAIN("lsetxattr", ACCESS_UPDATE, false),
    PLAIN("removexattr", ACCESS_UPDATE, true), PLAIN("lremovexattr", ACCESS_UPDATE, false),
    PLAIN("chown", ACCESS_PROBE, true),        AT("fchownat", ACCESS_PROBE, 4, true),
    PLAIN("lchown", ACCESS_PROBE, false),      AT("open_tree", ACCESS_PROBE, 2, true),
    PLAIN("chmod", ACCESS_UPDATE, true),       AT("fchmodat", ACCESS_UPDATE, NONE, true),
    PLAIN("truncate", ACCESS_UPDATE, true),    AT("fchmodat2", ACCESS_UPDATE, 3, true),
    PLAIN("utime", ACCESS_UPDATE, true),       AT("utimensat", ACCESS_UPDATE, 3, true),
    PLAIN("utimes", ACCESS_UPDATE, true),      AT("futimesat", ACCESS_UPDATE, NONE, true),
    PLAIN("mknod", ACCESS_CREATE, false),      AT("mknodat", ACCESS_CREATE, NONE, false),
    PLAIN("mkdir", ACCESS_MAKE_FOLDER, false), AT("mkdirat", ACCESS_MAKE_FOLDER, NONE, false),
    PLAIN("unlink", ACCESS_REMOVE, false),     AT("unlinkat", ACCESS_REMOVE, NONE, false),
    PLAIN("rmdir", ACCESS_REMOVE, false),      PLAIN("creat", ACCESS_OVERWRITE, true),
};
/* clang-format on */

/* None of these names a file. What they do to an open one was foreseen when it was opened, and a sandbox holds no
 * socket but those that its command makes. */
static const char harmless[] =
    /* Open files */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range dup dup2 dup3 "
    "fcntl ioctl flock fsync fdatasync sync syncfs sync_file_range ftruncate fallocate fadvise64 readahead fstat "
    "fstatfs fchmod fchown fchdir getcwd umask fgetxattr flistxattr fsetxattr fremovexattr sendfile splice tee "
    "vmsplice copy_file_range pipe pipe2 memfd_create "
    /* Waiting */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd "
    "eventfd2 signalfd signalfd4 inotify_init inotify_init1 inotify_rm_watch futex futex_waitv pause restart_syscall "
    /* Memory */
    "brk munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall membarrier mbind "
    "get_mempolicy set_mempolicy pkey_alloc pkey_free pkey_mprotect shmget shmat shmdt shmctl semget semop semtimedop "
    "semctl ipc "
    /* Processes */
    "clone clone3 fork vfork exit exit_group wait4 waitid kill tkill tgkill pidfd_open pidfd_send_signal getpid "
    "getppid gettid getpgid getpgrp getsid setpgid setsid getuid geteuid getgid getegid getgroups getresuid getresgid "
    "setuid setgid setreuid setregid setresuid setresgid setgroups capget prctl arch_prctl personality "
    "set_tid_address set_robust_list get_robust_list rseq getrlimit setrlimit prlimit64 getrusage getpriority "
    "setpriority ioprio_get ioprio_set sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min getcpu uname sysinfo "
    /* Signals, time and chance */
    "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo sigreturn "
    "sigaltstack alarm getitimer setitimer timer_create timer_settime timer_gettime timer_delete timerfd_create "
    "timerfd_settime timerfd_gettime nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times "
    "getrandom "
    /* Sockets */
    "socket socketpair connect bind listen accept accept4 shutdown sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg "
    "getsockname getpeername getsockopt setsockopt";

typedef struct {
    GBytes *filter;
    GHashTable *by_number;
} Calls;

static void *compile(void *data G_GNUC_UNUSED)
{
    static Calls calls;
    calls.by_number = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(watched); i++) {
        const char *name = watched[i].name;
        int number = g_str_equal(name, "fchmodat2") ? NUMBER_OF_FCHMODAT2 : seccomp_syscall_resolve_name(name);
        g_hash_table_insert(calls.by_number, GINT_TO_POINTER(number), (void *)&watched[i]);
    }
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_NOTIFY);
    if (!filter)
        return &calls;
    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_NOTIFY);
    g_auto(GStrv) names = g_strsplit(harmless, " ", -1);
    strv_each (name, names)
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
    seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    calls.filter = calls_export(filter);
    return &calls;
}

static const Calls *compiled(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, compile, NULL);
}

GBytes *calls_filter(void)
{
    return compiled()->filter;
}

const Call *calls_find(uint32_t architecture, int number)
{
    return architecture == seccomp_arch_native() && number >= 0
               ? g_hash_table_lookup(compiled()->by_number, GINT_TO_POINTER(number))
               : NULL;
}

GBytes *calls_export(scmp_filter_ctx filter)
{
    auto_fd int fd = memfd_create("filter", MFD_CLOEXEC);
    bool exported = seccomp_export_bpf(filter, fd) == 0 && lseek(fd, 0, SEEK_SET) == 0;
    seccomp_release(filter);
    return exported ? fs_read_fd(fd, "filter", 65536, NULL) : NULL;
}
