/* accelfarm-entry; see sandbox/entry.h. It is static, because it starts in any root, and once for every unit. */
#include "workers/sandbox/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* Closes `fd`, which may be -1 for a failure. */
static bool hand_over(int fd)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof fd)];
    } passed = {{.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&passed.header), &fd, sizeof fd);
    struct msghdr message = {
        .msg_iov = &(struct iovec){"", 1}, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof passed};
    return fd >= 0 && sendmsg(ENTRY_SOCKET_FD, &message, 0) == 1 && close(fd) == 0;
}

static bool install_traps(void *program, size_t size)
{
    struct sock_fprog traps = {(unsigned short)(size / sizeof(struct sock_filter)), program};
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    /* From Linux 5.19, a signal does not interrupt a call that the observer is reading. */
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &traps);
    return hand_over((int)(listener >= 0 ? listener : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &traps)));
}

static bool open_service(uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    bool open = fd >= 0 && bind(fd, &address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0 && hand_over(fd);
    for (int i = 1; open && i < ENTRY_SERVICE_SOCKETS; i++)
        open = hand_over(socket(AF_INET, SOCK_STREAM, 0));
    return open;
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

static void send_strings(FILE *stream, char **strings)
{
    for (; *strings; strings++)
        fwrite(*strings, strlen(*strings) + 1, 1, stream);
}

static int ask_for_pass(int count, char **arguments)
{
    char own[PATH_MAX] = "", folder[PATH_MAX] = "";
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    bool connected = connect(fd, &(struct sockaddr_un){AF_UNIX, ENTRY_PASS_SOCKET}, sizeof(struct sockaddr_un)) == 0;
    FILE *stream = connected && readlink("/proc/self/exe", own, sizeof own - 1) > 0 && getcwd(folder, sizeof folder)
                       ? fdopen(fd, "r+")
                       : NULL;
    if (!stream)
        return 126;
    fprintf(stream, "%s%c%s%c%d%c", own, '\0', folder, '\0', count, '\0');
    send_strings(stream, arguments);
    send_strings(stream, environ);
    uint64_t printed = 0;
    int status = fflush(stream) == 0 && shutdown(fd, SHUT_WR) == 0 ? getc(stream) : EOF;
    bool answered = status != EOF && fread(&printed, sizeof printed, 1, stream) == 1;
    setvbuf(stderr, NULL, _IOFBF, BUFSIZ);
    uint64_t done = 0;
    for (int byte; (byte = getc(stream)) != EOF; done++)
        putc(byte, done < printed ? stdout : stderr);
    fclose(stream);
    return answered ? status : 126;
}

int main(int count, char **arguments)
{
    if (count > 2 && strcmp(arguments[0], ENTRY_OUTSIDE) == 0)
        entry_become_bubblewrap(arguments + 1);
    if (count > 0 && strcmp(arguments[0], ENTRY_PATH) != 0)
        return ask_for_pass(count, arguments);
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
    if (!argv || !argv[0] || (orders->port > 0 && !open_service((uint16_t)orders->port)) ||
        (orders->traps_size > 0 && !install_traps(traps, orders->traps_size)))
        return EXIT_FAILURE;

    bool entered = chdir(folder) == 0;
    if (entered)
        execvp(argv[0], argv);
    int cause = errno;
    fprintf(stderr, "accelfarm: %s: %s\n", entered ? argv[0] : folder, strerror(cause));
    return cause == ENOENT ? 127 : 126;
}
