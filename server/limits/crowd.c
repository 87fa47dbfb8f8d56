#include "server/limits/crowd.h"

#include <sys/resource.h>
#include <sys/socket.h>

#define MAX_STRANGERS 2000U
#define HEAD_TIME (30 * G_TIME_SPAN_SECOND)

struct Visitor {
    int socket;
    int64_t deadline;
    GList link; /* has data while it is among the strangers */
};

struct Crowd {
    unsigned capacity;
    GMutex lock;
    GQueue strangers; /* oldest first */
};

Crowd *crowd_new(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_max, 65536);
    setrlimit(RLIMIT_NOFILE, &files);
    Crowd *crowd = g_new(Crowd, 1);
    /* Each connection may also hold a file, and the rest of the daemon needs some. */
    *crowd = (Crowd){(unsigned)files.rlim_cur * 2 / 5};
    g_mutex_init(&crowd->lock);
    return crowd;
}

void crowd_free(Crowd *crowd)
{
    g_mutex_clear(&crowd->lock);
    g_free(crowd);
}

unsigned crowd_capacity(const Crowd *crowd)
{
    return crowd->capacity;
}

static void unlist(Crowd *crowd, Visitor *visitor)
{
    if (g_steal_pointer(&visitor->link.data))
        g_queue_unlink(&crowd->strangers, &visitor->link);
}

/* The server then finds the connection at its end, and frees it. */
static void dismiss(Crowd *crowd, Visitor *visitor)
{
    shutdown(visitor->socket, SHUT_RDWR);
    unlist(crowd, visitor);
}

Visitor *crowd_enter(Crowd *crowd, int socket)
{
    Visitor *visitor = g_new(Visitor, 1);
    *visitor = (Visitor){socket, g_get_monotonic_time() + HEAD_TIME, {visitor}};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&crowd->lock);
    if (crowd->strangers.length >= MIN(MAX_STRANGERS, crowd->capacity / 2))
        dismiss(crowd, g_queue_peek_head(&crowd->strangers));
    g_queue_push_tail_link(&crowd->strangers, &visitor->link);
    return visitor;
}

void crowd_leave(Crowd *crowd, Visitor *visitor)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&crowd->lock);
    unlist(crowd, visitor);
    g_free(visitor);
}

void crowd_welcome(Crowd *crowd, Visitor *visitor, bool guest)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&crowd->lock);
    bool listed = visitor->link.data;
    unlist(crowd, visitor);
    visitor->deadline = INT64_MAX;
    if (guest && listed) {
        visitor->link.data = visitor;
        g_queue_push_tail_link(&crowd->strangers, &visitor->link);
    }
}

void crowd_sweep(Crowd *crowd, int64_t now)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&crowd->lock);
    for (GList *link = crowd->strangers.head, *next; link; link = next) {
        next = link->next;
        if (((Visitor *)link->data)->deadline < now)
            dismiss(crowd, link->data);
    }
}
