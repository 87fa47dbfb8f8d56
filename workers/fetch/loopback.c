#include "workers/fetch/loopback.h"

#include "common/base/fs.h"

#include <arpa/inet.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

struct Loopback {
    GAsyncQueue *idle; /* of descriptors, each plus one */
};

typedef struct {
    int from, to;
    const Latch *stop;
} Direction;

static void close_idle(void *idle)
{
    close(GPOINTER_TO_INT(idle) - 1);
}

static void put_back(Loopback *loopback, int socket)
{
    /* Connecting to no address leaves a TCP socket as it was when it was new. */
    int status G_GNUC_UNUSED = connect(socket, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr));
    g_async_queue_push(loopback->idle, GINT_TO_POINTER(socket + 1));
}

Loopback *loopback_new(const int *sockets, size_t count)
{
    Loopback *loopback = g_new(Loopback, 1);
    loopback->idle = g_async_queue_new_full(close_idle);
    for (size_t i = 0; i < count; i++)
        put_back(loopback, sockets[i]);
    return loopback;
}

void loopback_free(Loopback *loopback)
{
    g_async_queue_unref(loopback->idle);
    g_free(loopback);
}

static bool parse_host(const char *host, struct in_addr *address)
{
    return inet_pton(AF_INET, g_ascii_strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, address) == 1 &&
           ntohl(address->s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool loopback_has_host(const char *host)
{
    return parse_host(host, &(struct in_addr){0});
}

int loopback_connect(Loopback *loopback, const char *host, int port, const Latch *stop)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port)};
    void *idle = NULL;
    while (!idle && parse_host(host, &address.sin_addr) && !latch_is_set(stop))
        idle = g_async_queue_timeout_pop(loopback->idle, 100 * G_TIME_SPAN_MILLISECOND);
    int socket = GPOINTER_TO_INT(idle) - 1;
    if (socket < 0 || connect(socket, &address, sizeof address) == 0)
        return socket;
    put_back(loopback, socket);
    return -1;
}

static void *pass_bytes(void *data)
{
    const Direction *direction = data;
    struct pollfd events[] = {{direction->from, POLLIN, 0}, {latch_fd(direction->stop), POLLIN, 0}};
    char buffer[16384];
    ssize_t got;
    while (TEMP_FAILURE_RETRY(poll(events, 2, -1)) > 0 && !events[1].revents &&
           (got = read(direction->from, buffer, sizeof buffer)) > 0 &&
           fs_write_all(direction->to, buffer, (size_t)got, "a connection", NULL))
        continue;
    shutdown(direction->to, SHUT_WR);
    return NULL;
}

void loopback_join(Loopback *loopback, int server, const char *first, const Stream *client, const Latch *stop)
{
    if (fs_write_all(server, first, strlen(first), "a connection", NULL) &&
        fs_write_all(server, client->buffer + client->start, client->end - client->start, "a connection", NULL)) {
        GThread *sender = g_thread_new("loopback", pass_bytes, &(Direction){client->socket, server, stop});
        pass_bytes(&(Direction){server, client->socket, stop});
        g_thread_join(sender);
    }
    put_back(loopback, server);
}
