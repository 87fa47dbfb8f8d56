/* Accepts connections, and deals them out to libmicrohttpd's threads. Left to itself, the thread that wakes first takes
 * all that arrive together, and keeps them for as long as they last. */
#pragma once

#include <microhttpd.h>
#include <stdatomic.h>

typedef struct Intake Intake;

/* Takes over the listening `socket`, and borrows the rest. It adds one to `*open` for each connection, and takes none
 * while that is `most`; the caller counts down when one has closed. The daemon's own limit must be out of reach, since
 * libmicrohttpd 0.9.75 hangs when a connection is added past that. The caller owns the result. */
Intake *intake_start(int socket, struct MHD_Daemon *daemon, atomic_uint *open, unsigned most);
/* Closes the socket, and frees the intake. */
void intake_stop(Intake *intake);
