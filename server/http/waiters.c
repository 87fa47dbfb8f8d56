#include "server/http/waiters.h"

#include "common/latch.h"

#include <poll.h>

#define TICK_MILLISECONDS 250

struct Waiters {
    GMutex lock;
    GQueue watching;
    void (*wake)(void *owner, void *context);
    void *context;
    Latch *stop;
    GThread *ticker;
};

static void wake_locked(Waiters *waiters, Waiter *waiter)
{
    waiter->woken = true;
    if (waiter->parked) {
        waiter->parked = false;
        waiters->wake(waiter->owner, waiters->context);
    }
}

bool waiter_peer_left(const Waiter *waiter)
{
    return poll(&(struct pollfd){waiter->socket, POLLRDHUP, 0}, 1, 0) > 0;
}

static void *tick(void *data)
{
    Waiters *waiters = data;
    for (unsigned count = 0; !latch_wait(waiters->stop, TICK_MILLISECONDS); count++) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
        int64_t now = g_get_monotonic_time();
        for (GList *link = waiters->watching.head; link; link = link->next) {
            Waiter *waiter = link->data;
            if (waiter->parked && (waiter->deadline <= now || (count % 8 == 0 && waiter_peer_left(waiter))))
                wake_locked(waiters, waiter);
        }
    }
    return NULL;
}

Waiters *waiters_new(void (*wake)(void *owner, void *context), void *context)
{
    Waiters *waiters = g_new(Waiters, 1);
    *waiters = (Waiters){.wake = wake, .context = context, .stop = latch_new()};
    g_mutex_init(&waiters->lock);
    waiters->ticker = g_thread_new("waiters", tick, waiters);
    return waiters;
}

void waiters_free(Waiters *waiters)
{
    latch_set(waiters->stop);
    g_thread_join(waiters->ticker);
    latch_free(waiters->stop);
    g_mutex_clear(&waiters->lock);
    g_free(waiters);
}

void waiters_watch(Waiters *waiters, Waiter *waiter, const char *topic)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    if (!waiter->topic) {
        waiter->link.data = waiter;
        g_queue_push_tail_link(&waiters->watching, &waiter->link);
    }
    g_free(waiter->topic);
    waiter->topic = g_strdup(topic);
    waiter->woken = false;
}

bool waiters_park(Waiters *waiters, Waiter *waiter)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    waiter->parked = !waiter->woken;
    return waiter->parked;
}

void waiters_leave(Waiters *waiters, Waiter *waiter)
{
    if (!waiter->topic)
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    g_queue_unlink(&waiters->watching, &waiter->link);
    g_clear_pointer(&waiter->topic, g_free);
}

void waiters_notify(Waiters *waiters, const char *topic)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    for (GList *link = waiters->watching.head; link; link = link->next) {
        Waiter *waiter = link->data;
        if (!topic || g_str_equal(waiter->topic, topic))
            wake_locked(waiters, waiter);
    }
}
