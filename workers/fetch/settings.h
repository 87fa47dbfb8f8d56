/* The variables and files that lead a job's git, curl, wget, CMake and Python to its proxy. */
#pragma once

#include "workers/job/job.h"

/* Where the proxy listens, in the sandbox's own network. It is the same for every job, and no usual server's port. */
#define PROXY_HOST "127.0.0.1"
#define PROXY_PORT 29347

/* A line of shell after which the sandbox's loopback is reached without the proxy. */
#define PROXY_SPARE_LOOPBACK "export no_proxy=localhost,127.0.0.1,$no_proxy NO_PROXY=localhost,127.0.0.1,$NO_PROXY\n"

/* `certificate` is the only authority that the job trusts. Variables that the sandbox is given later win. */
bool proxy_settings_apply(const Job *job, const char *certificate, Sandbox *sandbox, GError **error);
