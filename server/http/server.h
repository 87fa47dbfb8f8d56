/* The HTTP server. A few threads do all socket I/O; whatever may block runs on a pool, with its connection suspended.
 */
#pragma once

#include "server/http/request.h"

typedef struct Server Server;

/* Takes over the listening `socket`, and borrows the rest. `routes` ends with an empty row. `tls` is NULL for plain
 * HTTP. The caller owns the result. */
Server *server_start(const Services *services, const Route *routes, int socket, const Tls *tls, int requests_per_second,
                     GError **error);

/* Once a second: closes connections whose callers are overdue with their keys. */
void server_tend(Server *server);

/* Answers or drops what is under way, and frees the server. */
void server_stop(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_stop)
