/* Requests that wait for something to change, without holding a thread.
 *
 * A waiter starts to watch a topic before it looks at what it waits for, and parks only if nothing was announced since.
 * So no change is missed. Any thread may call any function except waiters_free().
 *
 * News on a topic that starts with TOPIC_FOR_ONE wakes only the longest waiting. That one then has the turn, and when
 * it parks or leaves the turn goes to the next, until one settles it or all have looked.
 */
#pragma once

#include "server/db/db.h"

/* Its owner fills in the first three, with the rest zeroed. */
typedef struct {
    void *owner;
    int socket;       /* a waiter whose peer hangs up is woken */
    int64_t deadline; /* on the monotonic clock */
    char *topic;
    GPtrArray *places; /* one in the line of each topic */
    uint64_t since;
    char *turn; /* its topic */
    uint64_t turn_since;
    bool woken;
    bool parked;
    GList link;
} Waiter;

typedef struct Waiters Waiters;

/* `wake` gets the owner of a parked waiter, once per parking. It must not block or call back. */
Waiters *waiters_new(void (*wake)(void *owner, void *context), void *context);
void waiters_free(Waiters *waiters);

/* `topic` may be several, one to a line. */
void waiters_watch(Waiters *waiters, Waiter *waiter, const char *topic);
/* For a waiter that had to look before it could watch: has it look again, if there was any news since that mark. */
uint64_t waiters_last_news(Waiters *waiters);
void waiters_catch_up(Waiters *waiters, Waiter *waiter, uint64_t last_news);
/* Ends a turn that the waiter got before it looked, unless its topic is one of those on which something is `left` for
 * another waiter. */
void waiters_settle(Waiters *waiters, Waiter *waiter, Words left);
/* False if the waiter should look again at once. */
bool waiters_park(Waiters *waiters, Waiter *waiter);
void waiters_leave(Waiters *waiters, Waiter *waiter);

/* A NULL topic wakes everyone. */
void waiters_notify(Waiters *waiters, const char *topic);

bool waiter_peer_left(const Waiter *waiter);
