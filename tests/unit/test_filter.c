/* The sandbox's seccomp program for each kind of machine, run here by an interpreter. */
#include "workers/sandbox/filter.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/net.h>
#include <stdbool.h>
#include <sys/socket.h>

#define NO_FAMILY SCMP_ACT_ERRNO(EAFNOSUPPORT)
#define NO_CALL SCMP_ACT_ERRNO(ENOSYS)

typedef struct {
    uint64_t machine, caller, number, argument, verdict;
} Case;

/* The numbers are the kernel's. */
static const Case cases[] = {
    {SCMP_ARCH_S390X, SCMP_ARCH_S390X, 102 /* socketcall */, SYS_SOCKET, SCMP_ACT_ALLOW},
    {SCMP_ARCH_S390X, SCMP_ARCH_S390X, 359 /* socket */, AF_UNIX, SCMP_ACT_ALLOW},
    {SCMP_ARCH_S390X, SCMP_ARCH_S390X, 359, AF_VSOCK, NO_FAMILY},
    {SCMP_ARCH_S390X, SCMP_ARCH_S390X, 280 /* keyctl */, 0, NO_CALL},
    {SCMP_ARCH_S390X, SCMP_ARCH_S390, 280, 0, NO_CALL},
    {SCMP_ARCH_S390X, SCMP_ARCH_X86, 102, SYS_SOCKET, SCMP_ACT_KILL_PROCESS},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86_64, 41 /* socket */, AF_UNIX, SCMP_ACT_ALLOW},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86_64, 41, 1ULL << 32 | AF_VSOCK, NO_FAMILY},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86_64, 250 /* keyctl */, 0, NO_CALL},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86_64, 1U << 30 /* x32 */ | 250, 0, NO_CALL},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86, 4 /* write */, 1, SCMP_ACT_ALLOW},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86, 288 /* keyctl */, 0, NO_CALL},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86, 425 /* io_uring_setup */, 0, NO_CALL},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86, 359 /* socket */, AF_UNIX, SCMP_ACT_ALLOW},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86, 359, AF_VSOCK, NO_FAMILY},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86, 102 /* socketcall */, SYS_SOCKET, NO_FAMILY},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86, 102, SYS_SOCKETPAIR, SCMP_ACT_ALLOW},
    {SCMP_ARCH_AARCH64, SCMP_ARCH_AARCH64, 198 /* socket */, AF_VSOCK, NO_FAMILY},
    {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM, 311 /* keyctl */, 0, NO_CALL},
};

static uint32_t interpret(const struct sock_filter *step, const Case *call)
{
    bool little = call->machine & __AUDIT_ARCH_LE;
    uint32_t data[16] = {(uint32_t)call->number, (uint32_t)call->caller}, value = 0;
    data[little ? 4 : 5] = (uint32_t)call->argument;
    data[little ? 5 : 4] = (uint32_t)(call->argument >> 32);
    for (;; step++) {
        uint32_t k = little ? GUINT32_FROM_LE(step->k) : GUINT32_FROM_BE(step->k);
        switch (little ? GUINT16_FROM_LE(step->code) : GUINT16_FROM_BE(step->code)) {
        case BPF_LD | BPF_W | BPF_ABS:
            value = data[k / 4];
            break;
        case BPF_ALU | BPF_AND:
            value &= k;
            break;
        case BPF_JMP | BPF_JEQ:
            step += value == k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGE:
            step += value >= k ? step->jt : step->jf;
            break;
        case BPF_RET:
            return k;
        default:
            g_assert_not_reached();
        }
    }
}

static void test_verdicts(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) program = filter_for_sandbox((uint32_t)cases[i].machine);
        g_assert_nonnull(program);
        g_test_message("case %zu", i);
        g_assert_cmphex(interpret(g_bytes_get_data(program, NULL), &cases[i]), ==, cases[i].verdict);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/filter/verdicts", test_verdicts);
    return g_test_run();
}
