/* The HTTP proxy through which a job clones and downloads.
 *
 * It listens in the sandbox's own network, which leads nowhere else, and it calls nobody but the farm. A Proxy belongs
 * to the slot of its job.
 */
#pragma once

#include "workers/job/job.h"

typedef struct Proxy Proxy;

/* Points the sandbox's tools at it, and has `command` start it. Borrows `job`. The caller owns the result. */
Proxy *proxy_open(const Job *job, Sandbox *sandbox, Command *command, GError **error);

/* Once the sandbox is gone: adds "fetched" to the job's result. Gives the last fetch that failed, or NULL; that is
 * FARM_ERROR_INVALID unless the farm is to blame, and the caller owns it. */
GError *proxy_report(Proxy *proxy, json_t *result);

void proxy_close(Proxy *proxy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proxy, proxy_close)
