#include "server/http/waiters.h"

#include "common/base/latch.h"

#include <poll.h>

#define TICK_MILLISECONDS 250

typedef struct {
    GList link; /* to its waiter */
    char *topic;
} Place;

struct Waiters {
    GMutex lock;
    GQueue watching;
    GHashTable *lines; /* by topic, a GQueue of places, oldest first */
    uint64_t clock;    /* orders watches and news */
    uint64_t last_news;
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
    waiters->lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_mutex_init(&waiters->lock);
    waiters->ticker = g_thread_new("waiters", tick, waiters);
    return waiters;
}

void waiters_free(Waiters *waiters)
{
    latch_set(waiters->stop);
    g_thread_join(waiters->ticker);
    latch_free(waiters->stop);
    g_hash_table_unref(waiters->lines);
    g_mutex_clear(&waiters->lock);
    g_free(waiters);
}

static void join_line(Waiters *waiters, Waiter *waiter, const char *topic)
{
    GQueue *line = g_hash_table_lookup(waiters->lines, topic);
    if (!line) {
        line = g_new0(GQueue, 1);
        g_hash_table_insert(waiters->lines, g_strdup(topic), line);
    }
    Place *place = g_new(Place, 1);
    *place = (Place){{waiter}, g_strdup(topic)};
    g_queue_push_tail_link(line, &place->link);
    g_ptr_array_add(waiter->places, place);
}

static void leave_lines(Waiters *waiters, Waiter *waiter)
{
    list_each (Place, place, waiter->places) {
        GQueue *line = g_hash_table_lookup(waiters->lines, place->topic);
        g_queue_unlink(line, &place->link);
        if (line->length == 0)
            g_hash_table_remove(waiters->lines, place->topic);
        g_free(place->topic);
    }
    g_clear_pointer(&waiter->places, g_ptr_array_unref);
    g_clear_pointer(&waiter->topic, g_free);
    g_queue_unlink(&waiters->watching, &waiter->link);
}

void waiters_watch(Waiters *waiters, Waiter *waiter, const char *topic)
{
    g_auto(GStrv) topics = g_strsplit(topic, "\n", -1);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    if (waiter->topic)
        leave_lines(waiters, waiter);
    waiter->link.data = waiter;
    g_queue_push_tail_link(&waiters->watching, &waiter->link);
    waiter->topic = g_strdup(topic);
    waiter->places = g_ptr_array_new_with_free_func(g_free);
    strv_each (one, topics)
        join_line(waiters, waiter, one);
    waiter->since = ++waiters->clock;
    waiter->woken = false;
}

/* Those who began to watch after `since` have seen the news. Those with a turn already are awake, and look again. */
static void give_turn(Waiters *waiters, const char *topic, uint64_t since)
{
    const GQueue *line = g_hash_table_lookup(waiters->lines, topic);
    for (GList *link = line ? line->head : NULL; link && ((Waiter *)link->data)->since < since; link = link->next) {
        Waiter *waiter = link->data;
        bool is_free = !waiter->turn;
        if (is_free) {
            waiter->turn = g_strdup(topic);
            waiter->turn_since = since;
        }
        wake_locked(waiters, waiter);
        if (is_free)
            return;
    }
}

static void pass_turn(Waiters *waiters, Waiter *waiter)
{
    g_autofree char *turn = g_steal_pointer(&waiter->turn);
    if (turn)
        give_turn(waiters, turn, waiter->turn_since);
}

uint64_t waiters_last_news(Waiters *waiters)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    return waiters->last_news;
}

void waiters_catch_up(Waiters *waiters, Waiter *waiter, uint64_t last_news)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    waiter->woken |= waiters->last_news != last_news;
}

void waiters_settle(Waiters *waiters, Waiter *waiter, Words left)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    if (waiter->turn && waiter->turn_since < waiter->since && !g_strv_contains(left, waiter->turn))
        g_clear_pointer(&waiter->turn, g_free);
}

bool waiters_park(Waiters *waiters, Waiter *waiter)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    if (waiter->woken)
        return false;
    pass_turn(waiters, waiter);
    waiter->parked = true;
    return true;
}

void waiters_leave(Waiters *waiters, Waiter *waiter)
{
    if (!waiter->topic)
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    leave_lines(waiters, waiter);
    pass_turn(waiters, waiter);
}

void waiters_notify(Waiters *waiters, const char *topic)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&waiters->lock);
    waiters->last_news = ++waiters->clock;
    if (topic && g_str_has_prefix(topic, TOPIC_FOR_ONE)) {
        give_turn(waiters, topic, waiters->last_news);
        return;
    }
    const GQueue *line = topic ? g_hash_table_lookup(waiters->lines, topic) : &waiters->watching;
    for (GList *link = line ? line->head : NULL; link; link = link->next)
        wake_locked(waiters, link->data);
}
