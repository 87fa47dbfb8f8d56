/* Serves each connection to a listening socket on a thread of its own. Any thread may call these. */
#pragma once

#include "common/base/latch.h"

#include <stdint.h>

typedef struct Acceptor Acceptor;

/* Borrows `socket`, which is shut down under it once `stop` is set. */
typedef void (*AcceptorHandler)(int socket, const Latch *stop, void *context);

/* Takes over the listening `socket`. Connections past `most` wait. The caller owns the result. */
Acceptor *acceptor_start(int socket, unsigned most, AcceptorHandler handler, void *context);

/* How long nobody has been connected, in microseconds. */
int64_t acceptor_idle_time(Acceptor *acceptor);

/* Ends the connections, waits for their handlers, and frees the acceptor. */
void acceptor_stop(Acceptor *acceptor);
