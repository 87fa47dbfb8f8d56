/* accelfarm-entry; see sandbox/entry.h. It uses libc alone, because it starts once for every unit. */
#include "workers/sandbox/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool install_traps(void *program, size_t size)
{
    struct sock_fprog traps = {(unsigned short)(size / sizeof(struct sock_filter)), program};
    int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &traps);
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof listener)];
    } passed = {{.cmsg_len = CMSG_LEN(sizeof listener), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&passed.header), &listener, sizeof listener);
    struct msghdr message = {
        .msg_iov = &(struct iovec){"", 1}, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof passed};
    return listener >= 0 && sendmsg(ENTRY_SOCKET_FD, &message, 0) == 1 && close(listener) == 0;
}

static char **take_strings(char **at, size_t count)
{
    char **strings = calloc(count + 1, sizeof *strings);
    for (size_t i = 0; strings && i < count; i++) {
        strings[i] = *at;
        *at += strlen(*at) + 1;
    }
    return strings;
}

/* Within the sandbox's user namespace, the limit on processes counts this sandbox alone. */
static void lower_limit(int resource, rlim_t limit)
{
    setrlimit(resource, &(struct rlimit){limit, limit});
}

int main(void)
{
    char byte;
    struct stat status;
    if (write(ENTRY_SOCKET_FD, "", 1) != 1 || read(ENTRY_SOCKET_FD, &byte, 1) != 1 ||
        fstat(ENTRY_ORDERS_FD, &status) < 0)
        return EXIT_FAILURE;
    EntryOrders *orders = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, ENTRY_ORDERS_FD, 0);
    if (orders == MAP_FAILED)
        return EXIT_FAILURE;
    char *traps = (char *)(orders + 1), *folder = traps + orders->traps_size, *rest = folder + strlen(folder) + 1;
    char **argv = take_strings(&rest, orders->arguments);
    environ = take_strings(&rest, orders->variables);
    umask((mode_t)orders->umask);
    lower_limit(RLIMIT_NPROC, orders->processes);
    lower_limit(RLIMIT_FSIZE, orders->file_size);
    for (int fd = ENTRY_PROGRAM_FD; fd <= ENTRY_ORDERS_FD; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (!argv || !argv[0] || (orders->traps_size > 0 && !install_traps(traps, orders->traps_size)))
        return EXIT_FAILURE;

    bool entered = chdir(folder) == 0;
    if (entered)
        execvp(argv[0], argv);
    int cause = errno;
    fprintf(stderr, "accelfarm: %s: %s\n", entered ? argv[0] : folder, strerror(cause));
    return cause == ENOENT ? 127 : 126;
}
