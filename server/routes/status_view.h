/* A namespace's workers, queue and store, as the API shows them. */
#pragma once

#include "server/farm.h"

/* The reply of GET /v1/status. The caller owns it. */
json_t *status_view(const Farm *farm, const char *namespace, GError **error);
