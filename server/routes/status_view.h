/* The farm's present state, from which the pages, `accelfarm status` and the gauges are all drawn. Any thread may call
 * this. */
#pragma once

#include "server/http/request.h"

/* As in the reply of GET /v1/status. The caller owns it. */
json_t *status_view(const Services *services, const char *namespace, GError **error);
