/* The per-user helper that relays launchers' calls to one farm. It starts on demand, and exits when idle. */
#pragma once

#include "common/net/config.h"

/* The first argument that makes accelfarm-helper the agent. Its listening socket is then descriptor 3. */
#define AGENT_ARGUMENT "--serve-launchers"

/* A connection to the agent for `config`, which is started if need be. Returns -1 on failure. */
int agent_connect(const Config *config, GError **error);

/* The name of its socket in the cache folder. The caller owns it. */
char *agent_socket_name(const Config *config);

/* Names the farm and the way there. An agent keeps the variables that it started with, so each way has its own. */
Digest agent_route(const Config *config);
