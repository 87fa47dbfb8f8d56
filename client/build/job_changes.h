/* Says why a job was not answered from the cache, by comparing it with the last one like it. */
#pragma once

#include "common/net/api.h"

/* `job` is the full view. Gives a list of sentences, which the caller owns. */
json_t *job_changes(Api *api, const json_t *job, GError **error);
