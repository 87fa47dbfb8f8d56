/* The socket that the daemon listens on, and the addresses by which it is known. */
#pragma once

#include "common/base/error.h"

typedef struct {
    int socket;
    bool loopback;
    char *local_address;  /* HOST:PORT, as this machine reaches it */
    char *public_address; /* the same for other machines */
} Listener;

/* `address` is HOST:PORT. The caller clears the listener, also after a failure. */
bool listener_open(Listener *listener, const char *address, GError **error);
void listener_clear(Listener *listener);
