/* The way from a job's proxy back to servers that the job runs itself.
 *
 * A socket stays in the network that it was made in, so this keeps a few of the sandbox's, and uses each again and
 * again. Any thread may call any function except loopback_free().
 */
#pragma once

#include "common/base/latch.h"
#include "workers/fetch/stream.h"

typedef struct Loopback Loopback;

/* Takes over the `count` unconnected sockets. The caller owns the result. */
Loopback *loopback_new(const int *sockets, size_t count);
void loopback_free(Loopback *loopback);

bool loopback_has_host(const char *host);

/* A socket that is connected to that place in the sandbox, or -1 where nothing listens there. */
int loopback_connect(Loopback *loopback, const char *host, int port, const Latch *stop);

/* Sends `first` to that socket, then passes bytes both ways until both ends are done, and takes the socket back. */
void loopback_join(Loopback *loopback, int server, const char *first, const Stream *client, const Latch *stop);
