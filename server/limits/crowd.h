/* Keeps connections whose callers have shown no key from crowding out those who have.
 *
 * Such a connection is closed when it has taken too long over a request's head, or when too many have come after it.
 * Any thread may call any function except crowd_free().
 */
#pragma once

#include "server/farm.h"

typedef struct Visitor Visitor;

/* The caller owns the result. */
Crowd *crowd_new(void);
void crowd_free(Crowd *crowd);

/* How many connections the daemon can hold, once it has raised its limit of open files. */
unsigned crowd_capacity(const Crowd *crowd);

/* Call crowd_leave(), which frees the visitor, before the socket is closed. */
Visitor *crowd_enter(Crowd *crowd, int socket);
void crowd_leave(Crowd *crowd, Visitor *visitor);

/* After a request was admitted. A guest's token may be public, so its connections still make room for others. */
void crowd_welcome(Crowd *crowd, Visitor *visitor, bool guest);

/* Closes what is overdue at `now`, on the monotonic clock. */
void crowd_sweep(Crowd *crowd, int64_t now);
