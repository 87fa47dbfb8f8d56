/* Requests that wait for something to change, without holding a thread.
 *
 * A waiter starts to watch a topic before it looks at what it waits for, and parks only if nothing was announced since.
 * So no change is missed. Any thread may call any function except waiters_free().
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Its owner fills in the first three, with the rest zeroed. */
typedef struct {
    void *owner;
    int socket;       /* a waiter whose peer hangs up is woken */
    int64_t deadline; /* on the monotonic clock */
    char *topic;
    bool woken;
    bool parked;
    GList link;
} Waiter;

typedef struct Waiters Waiters;

/* `wake` gets the owner of a parked waiter, once per parking. It must not block or call back. */
Waiters *waiters_new(void (*wake)(void *owner, void *context), void *context);
void waiters_free(Waiters *waiters);

void waiters_watch(Waiters *waiters, Waiter *waiter, const char *topic);
/* False if the waiter should look again at once. */
bool waiters_park(Waiters *waiters, Waiter *waiter);
void waiters_leave(Waiters *waiters, Waiter *waiter);

/* A NULL topic wakes everyone. */
void waiters_notify(Waiters *waiters, const char *topic);

bool waiter_peer_left(const Waiter *waiter);
