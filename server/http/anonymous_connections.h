/* Keeps connections whose callers have shown no key from crowding out those who have.
 *
 * Such a connection is closed when it has taken too long over a request's head, or when too many have come after it.
 * Any thread may call any function except anonymous_connections_free().
 */
#pragma once

#include "common/base/text.h"

typedef struct AnonymousConnections AnonymousConnections;

typedef struct Peer Peer;

/* The caller owns the result. */
AnonymousConnections *anonymous_connections_new(void);
void anonymous_connections_free(AnonymousConnections *anonymous);

/* How many connections the daemon can hold, once it has raised its limit of open files. */
unsigned anonymous_connections_capacity(const AnonymousConnections *anonymous);

/* Call anonymous_connections_leave(), which frees the peer, before the socket is closed. */
Peer *anonymous_connections_enter(AnonymousConnections *anonymous, int socket);
void anonymous_connections_leave(AnonymousConnections *anonymous, Peer *peer);

/* After a request was admitted. A guest's token may be public, so its connections still make room for others. */
void anonymous_connections_welcome(AnonymousConnections *anonymous, Peer *peer, bool guest);

/* Closes what is overdue at `now`, on the monotonic clock. */
void anonymous_connections_sweep(AnonymousConnections *anonymous, int64_t now);
