/* How the worker talks to accelfarm-entry, the first program in every sandbox.
 *
 * That program says on the socket that the sandbox is ready, and waits for a byte. Then it reads its orders, sends back
 * the sockets of a service and the listener of a seccomp program where it has those, and becomes the command. So a
 * sandbox can be started before its command is known, and none of bubblewrap's own work is observed.
 */
#pragma once

#include <stdint.h>

/* The descriptors that bubblewrap inherits. The first two are its own. */
#define ENTRY_STATUS_FD 3
#define ENTRY_FILTER_FD 4
#define ENTRY_PROGRAM_FD 5
#define ENTRY_PATH "/proc/self/fd/5"
#define ENTRY_SOCKET_FD 6
#define ENTRY_ORDERS_FD 7

/* Under this name it runs outside, gives up root and becomes bubblewrap. Its arguments are pairs of a path and its
 * place below ENTRY_STAGE, an empty word, and bubblewrap's command. */
#define ENTRY_OUTSIDE "accelfarm-entry outside"
void entry_become_bubblewrap(char **words);

/* "nobody" on most systems, and the kernel's own choice for a user that owns nothing. */
#define ENTRY_UNPRIVILEGED_ID 65534
/* That user cannot reach root's folders, such as the worker's state. So root first mounts them here, in a namespace of
 * its own. Sandboxes have their own /sys/fs, if any, so nothing that they need lies below it. */
#define ENTRY_STAGE "/sys/fs"

/* Of a service: one that listens on its port of loopback, and then unconnected ones. */
#define ENTRY_SERVICE_SOCKETS 9

/* Mounted in the place of a compiler's pass, the program connects to this socket. It sends NUL-terminated strings: its
 * own path, its folder, the number of its arguments, those, and its variables. The answer is a byte with its status,
 * the size of its stdout as a uint64_t, and then stdout and stderr. */
#define ENTRY_PASS_SOCKET "/accelfarm-tmp/passes.socket"

/* Followed by the seccomp program, and then NUL-terminated strings: the folder, the arguments and the variables. */
typedef struct {
    uint64_t processes;
    uint64_t file_size;
    uint64_t traps_size;
    uint64_t arguments;
    uint64_t variables;
    uint64_t umask;
    uint64_t port; /* of the service, or 0 */
} EntryOrders;
