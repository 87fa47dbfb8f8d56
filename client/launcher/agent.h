/* The per-user helper that relays launchers' calls to one farm. It starts on demand, and exits when idle.
 *
 * It also tells the farm of hits and misses, which only launchers know. They leave their counts in the cache folder, so
 * none waits for that, and a count outlasts an agent that is killed or a farm that is away. */
#pragma once

#include "common/net/config.h"

/* The first argument that makes accelfarm-helper the agent. Its listening socket is then descriptor 3. */
#define AGENT_ARGUMENT "--serve-launchers"

/* A connection to the agent for `config`, which is started if need be. Returns -1 on failure. */
int agent_connect(const Config *config, GError **error);

/* The name of its socket in the cache folder. The caller owns it. */
char *agent_socket_name(const Config *config);

/* The folder in `cache` with the counters, as in stats.h, that its farm has not been told. The caller owns it. */
char *agent_unsent_folder(const char *cache, const Config *config);

/* Names the farm and the way there. An agent keeps the variables that it started with, so each way has its own. */
Digest agent_route(const Config *config);
