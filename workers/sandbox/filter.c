#include "workers/sandbox/filter.h"

#include "common/base/fs.h"
#include "common/base/text.h"

#include <errno.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* Releases a filter, and gives its program or NULL. */
static GBytes *export(scmp_filter_ctx filter)
{
    auto_fd int fd = memfd_create("filter", MFD_CLOEXEC);
    bool exported = seccomp_export_bpf(filter, fd) == 0 && lseek(fd, 0, SEEK_SET) == 0;
    seccomp_release(filter);
    return exported ? fs_read_fd(fd, "filter", 65536, NULL) : NULL;
}

static const struct {
    uint32_t machine, also_runs;
} companions[] = {
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X32},
    {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM},
    {SCMP_ARCH_S390X, SCMP_ARCH_S390},
};

/* socketcall keeps its arguments in memory, where no filter sees them, so libseccomp makes a rule about one family
 * refuse them all. That is bearable for 32-bit programs, but on s390x it is how glibc opens every socket. */
static GBytes *allow_s390x_socketcall(GBytes *program)
{
    struct sock_filter first[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SCMP_ARCH_S390X, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)seccomp_syscall_resolve_name_arch(SCMP_ARCH_S390X, "socketcall"),
                 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ALLOW),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(first); i++) {
        first[i].code = GUINT16_TO_BE(first[i].code);
        first[i].k = GUINT32_TO_BE(first[i].k);
    }
    return g_byte_array_free_to_bytes(
        g_byte_array_prepend(g_bytes_unref_to_array(program), (const uint8_t *)first, sizeof first));
}

GBytes *filter_for_sandbox(uint32_t arch)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    /* The calls of an architecture that the filter lacks would match none of its rules. */
    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    seccomp_arch_remove(filter, SCMP_ARCH_NATIVE);
    bool complete = seccomp_arch_add(filter, arch) == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(companions); i++)
        complete &= companions[i].machine != arch || seccomp_arch_add(filter, companions[i].also_runs) == 0;
    strv_each (call, WORDS("add_key", "keyctl", "request_key", "bpf", "perf_event_open", "userfaultfd",
                           "io_uring_setup", "open_by_handle_at", "syslog"))
        complete &= seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), seccomp_syscall_resolve_name(call), 0) == 0;
    complete &= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                                 SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_VSOCK)) == 0;
    g_autoptr(GBytes) program = export(filter);
    if (!program || !complete)
        return NULL;
    return arch == SCMP_ARCH_S390X ? allow_s390x_socketcall(g_steal_pointer(&program)) : g_steal_pointer(&program);
}
