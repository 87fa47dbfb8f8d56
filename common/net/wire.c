#include "common/net/wire.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} Passed;

ssize_t wire_write(int socket, const void *data, size_t size, int fd)
{
    Passed passed = {.room = {0}};
    passed.header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&passed.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = fd < 0 ? NULL : &passed,
                             .msg_controllen = fd < 0 ? 0 : sizeof passed};
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t wire_read(int socket, void *data, size_t size, int *fd)
{
    /* Room for exactly one descriptor: the kernel closes any others. */
    Passed passed = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = fd ? &passed : NULL,
                             .msg_controllen = fd ? CMSG_LEN(sizeof *fd) : 0};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC));
    if (fd && got > 0 && message.msg_controllen > 0 && passed.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&passed.header), sizeof *fd);
    return got;
}

static bool hung_up(GError **error)
{
    return fail(error, FARM_ERROR_UNREACHABLE, "the connection to accelfarm's helper broke");
}

bool wire_send(int socket, const void *data, size_t size, int fd, GError **error)
{
    uint32_t length = (uint32_t)size;
    if (size > MAX_BATCH_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE, "a request is larger than the limit of 16 MiB");
    if (wire_write(socket, &length, sizeof length, fd) != sizeof length)
        return hung_up(error);
    for (size_t done = 0; done < size;) {
        ssize_t wrote = wire_write(socket, (const char *)data + done, size - done, -1);
        if (wrote < 0)
            return hung_up(error);
        done += (size_t)wrote;
    }
    return true;
}

bool wire_send_json(int socket, const json_t *value, int fd, GError **error)
{
    g_autofree char *text = json_canonical(value);
    return wire_send(socket, text, strlen(text), fd, error);
}

GBytes *wire_receive(int socket, int *fd, GError **error)
{
    uint32_t length;
    bool whole = wire_read(socket, &length, sizeof length, fd) == sizeof length && length <= MAX_BATCH_SIZE;
    g_autofree char *data = whole ? g_malloc(length) : NULL;
    for (size_t done = 0; whole && done < length;) {
        ssize_t got = wire_read(socket, data + done, length - done, NULL);
        whole = got > 0;
        done += (size_t)got;
    }
    if (whole)
        return g_bytes_new_take(g_steal_pointer(&data), length);
    hung_up(error);
    return NULL;
}

json_t *wire_receive_json(int socket, int *fd, GError **error)
{
    g_autoptr(GBytes) frame = wire_receive(socket, fd, error);
    return frame ? json_parse_bytes(frame, "a frame", error) : NULL;
}

static struct sockaddr_un address_of(int folder, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name);
    return address;
}

int wire_listen(int folder, const char *name)
{
    struct sockaddr_un address = address_of(folder, name);
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlinkat(folder, name, 0);
    bool listening = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                     fchmodat(folder, name, 0600, 0) == 0 && listen(fd, SOMAXCONN) == 0;
    return listening ? g_steal_fd(&fd) : -1;
}

int wire_connect(int folder, const char *name)
{
    struct sockaddr_un address = address_of(folder, name);
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) == 0
               ? g_steal_fd(&fd)
               : -1;
}
