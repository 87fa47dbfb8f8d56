/* The HTTP server. A few threads do all socket I/O; whatever may block runs on a pool, with its connection suspended.
 */
#pragma once

#include "server/http/request.h"

typedef struct Server Server;

/* Takes over the listening `socket`, and borrows the rest. `routes` ends with an empty row. The certificate and its
 * key are PEM text, or both NULL for plain HTTP. The caller owns the result. */
Server *server_start(const Farm *farm, const Route *routes, int socket, const char *certificate, const char *key,
                     GError **error);

/* Answers or drops what is under way, and frees the server. */
void server_stop(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_stop)
