#include "server/http/anonymous_connections.h"

#include <sys/resource.h>
#include <sys/socket.h>

#define MAX_STRANGERS 2000U
#define HEAD_TIME (30 * G_TIME_SPAN_SECOND)

struct Peer {
    int socket;
    int64_t deadline;
    GList link; /* has data while it is among the strangers */
};

struct AnonymousConnections {
    unsigned capacity;
    GMutex lock;
    GQueue strangers; /* oldest first */
};

AnonymousConnections *anonymous_connections_new(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_max, 65536);
    setrlimit(RLIMIT_NOFILE, &files);
    AnonymousConnections *anonymous = g_new(AnonymousConnections, 1);
    /* Each connection may also hold a file, and the rest of the daemon needs some. */
    *anonymous = (AnonymousConnections){(unsigned)files.rlim_cur * 2 / 5};
    g_mutex_init(&anonymous->lock);
    return anonymous;
}

void anonymous_connections_free(AnonymousConnections *anonymous)
{
    g_mutex_clear(&anonymous->lock);
    g_free(anonymous);
}

unsigned anonymous_connections_capacity(const AnonymousConnections *anonymous)
{
    return anonymous->capacity;
}

static void unlist(AnonymousConnections *anonymous, Peer *peer)
{
    if (g_steal_pointer(&peer->link.data))
        g_queue_unlink(&anonymous->strangers, &peer->link);
}

/* The server then finds the connection at its end, and frees it. */
static void dismiss(AnonymousConnections *anonymous, Peer *peer)
{
    shutdown(peer->socket, SHUT_RDWR);
    unlist(anonymous, peer);
}

Peer *anonymous_connections_enter(AnonymousConnections *anonymous, int socket)
{
    Peer *peer = g_new(Peer, 1);
    *peer = (Peer){socket, g_get_monotonic_time() + HEAD_TIME, {peer}};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&anonymous->lock);
    if (anonymous->strangers.length >= MIN(MAX_STRANGERS, anonymous->capacity / 2))
        dismiss(anonymous, g_queue_peek_head(&anonymous->strangers));
    g_queue_push_tail_link(&anonymous->strangers, &peer->link);
    return peer;
}

void anonymous_connections_leave(AnonymousConnections *anonymous, Peer *peer)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&anonymous->lock);
    unlist(anonymous, peer);
    g_free(peer);
}

void anonymous_connections_welcome(AnonymousConnections *anonymous, Peer *peer, bool guest)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&anonymous->lock);
    bool listed = peer->link.data;
    unlist(anonymous, peer);
    peer->deadline = INT64_MAX;
    if (guest && listed) {
        peer->link.data = peer;
        g_queue_push_tail_link(&anonymous->strangers, &peer->link);
    }
}

void anonymous_connections_sweep(AnonymousConnections *anonymous, int64_t now)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&anonymous->lock);
    for (GList *link = anonymous->strangers.head, *next; link; link = next) {
        next = link->next;
        if (((Peer *)link->data)->deadline < now)
            dismiss(anonymous, link->data);
    }
}
