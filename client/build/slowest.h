/* The compiles that took a job longest, from its timeline. */
#pragma once

#include "common/net/api.h"

/* A list of {"name", "milliseconds", "runs"}, slowest first, in which the runs for one file are added up. The caller
 * owns it. */
json_t *slowest_compiles(Api *api, const json_t *job, GError **error);
