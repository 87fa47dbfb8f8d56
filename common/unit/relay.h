/* Makes calls to the farm for launchers, which connect to a Unix socket; see wire.h.
 *
 * A launcher then needs neither libcurl nor a new connection, and inside a job it needs no key.
 */
#pragma once

#include "common/api.h"

typedef struct Relay Relay;

/* Decides about one call, on the thread that serves it. It fails to refuse the call, sets `*answer` to answer it
 * itself, or lets it go to the farm at `target`, which it may change. */
typedef bool (*RelayScreen)(const ApiCall *call, GString *target, json_t **answer, void *context, GError **error);

/* Takes over the listening `socket`, and borrows the rest. `screen` may be NULL. The caller owns the result. */
Relay *relay_start(int socket, const Config *config, RelayScreen screen, void *context);

/* How long no launcher has been connected, in microseconds. */
int64_t relay_idle_time(Relay *relay);

/* Ends the calls that are under way, and frees the relay. */
void relay_stop(Relay *relay);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Relay, relay_stop)
