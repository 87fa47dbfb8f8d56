/* Makes calls to the farm for launchers, which connect to a Unix socket; see wire.h.
 *
 * A launcher then needs neither libcurl nor a new connection, and inside a job it needs no key.
 */
#pragma once

#include "common/net/api.h"

typedef struct Relay Relay;

/* Serves one call, on a thread of its own, in place of passing it to the farm. The answer goes to the call's sink. */
typedef bool (*RelayHandler)(Api *api, const ApiCall *call, void *context, GError **error);

/* Takes over the listening `socket`, and borrows the rest. `handler` may be NULL. The caller owns the result. */
Relay *relay_start(int socket, const Config *config, RelayHandler handler, void *context);

/* How long no launcher has been connected, in microseconds. */
int64_t relay_idle_time(Relay *relay);

/* Ends the calls that are under way, and frees the relay. */
void relay_stop(Relay *relay);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Relay, relay_stop)
