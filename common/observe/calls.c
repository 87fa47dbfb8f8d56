#include "common/observe/calls.h"

#include "common/base/text.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>

/* On every architecture. libseccomp learned its name only in 2.5.5. */
#define NUMBER_OF_FCHMODAT2 452
#define MAX_NUMBER 1024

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
    {"connect",           ACCESS_CONNECT,   NONE, 1,    NONE, NONE, NONE, NONE, true},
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
    "socket socketpair bind listen accept accept4 shutdown sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg "
    "getsockname getpeername getsockopt setsockopt";

static int number_of(const char *name)
{
    return g_str_equal(name, "fchmodat2") ? NUMBER_OF_FCHMODAT2 : seccomp_syscall_resolve_name(name);
}

static void *index_watched(void *data G_GNUC_UNUSED)
{
    GHashTable *by_number = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(watched); i++)
        g_hash_table_insert(by_number, GINT_TO_POINTER(number_of(watched[i].name)), (void *)&watched[i]);
    return by_number;
}

const Call *calls_find(uint32_t architecture, int number)
{
    static GOnce once = G_ONCE_INIT;
    return architecture == seccomp_arch_native() && number >= 0
               ? g_hash_table_lookup(g_once(&once, index_watched, NULL), GINT_TO_POINTER(number))
               : NULL;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, field)
#define JUMP(test, value, yes, no) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, yes, no)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define NOTIFY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)
#define LOW_HALF (G_BYTE_ORDER == G_BIG_ENDIAN ? sizeof(uint32_t) : 0)

/* libseccomp would take longer to compile it than a small file takes to preprocess. */
static GBytes *make_filter(const char *more, uint32_t stopped_mappings)
{
    bool is_harmless[MAX_NUMBER + 1] = {0};
    g_autofree char *all = g_strconcat(harmless, more, NULL);
    g_auto(GStrv) names = g_strsplit(all, " ", -1);
    strv_each (name, names) {
        int number = number_of(name);
        if (number >= 0 && number < MAX_NUMBER)
            is_harmless[number] = true;
    }
    const struct sock_filter start[] = {LOAD(offsetof(struct seccomp_data, arch)),
                                        JUMP(BPF_JEQ, seccomp_arch_native(), 1, 0),
                                        NOTIFY,
                                        LOAD(offsetof(struct seccomp_data, nr)),
                                        JUMP(BPF_JEQ, (uint32_t)number_of("mmap"), 0, 4),
                                        LOAD(offsetof(struct seccomp_data, args[2]) + LOW_HALF),
                                        JUMP(BPF_JSET, stopped_mappings, 0, 1),
                                        NOTIFY,
                                        ALLOW};
    GByteArray *program = g_byte_array_append(g_byte_array_new(), (const uint8_t *)start, sizeof start);
    /* Each run of numbers ends where the next one's verdict begins. */
    for (uint32_t number = 1; number <= MAX_NUMBER; number++) {
        const struct sock_filter run[] = {JUMP(BPF_JGE, number, 1, 0), is_harmless[number - 1]
                                                                           ? (struct sock_filter)ALLOW
                                                                           : (struct sock_filter)NOTIFY};
        if (is_harmless[number] != is_harmless[number - 1])
            g_byte_array_append(program, (const uint8_t *)run, sizeof run);
    }
    g_byte_array_append(program, (const uint8_t *)&(struct sock_filter)NOTIFY, sizeof(struct sock_filter));
    return g_byte_array_free_to_bytes(program);
}

static void *make_sandboxes_filter(void *stopped_mappings)
{
    return make_filter(" connect", GPOINTER_TO_UINT(stopped_mappings));
}

GBytes *calls_filter(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, make_sandboxes_filter, GUINT_TO_POINTER(PROT_EXEC));
}

GBytes *calls_filter_without_loads(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, make_sandboxes_filter, GUINT_TO_POINTER(0));
}

GBytes *calls_filter_unconfined(void)
{
    return make_filter("", PROT_EXEC);
}
