/* Plain HTTP on loopback, passed on to a farm's /cache/ over kept-open connections.
 *
 * It adds no credentials: each tool sends its own token, so other users of the machine gain nothing from it.
 */
#pragma once

#include "common/net/api.h"

typedef struct Proxy Proxy;

/* `address` is a loopback HOST:PORT. Borrows `config`, and `stop`, which ends the calls under way. The caller owns the
 * result. */
Proxy *proxy_start(const Config *config, const char *address, const Latch *stop, GError **error);
const char *proxy_url(const Proxy *proxy);
void proxy_stop(Proxy *proxy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proxy, proxy_stop)
