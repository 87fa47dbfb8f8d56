/* Calls to the routes at which a farm may wait for other servers. The caller owns what is returned. */
#pragma once

#include "common/net/api.h"

/* Hears every few seconds what the farm is fetching, on a thread of its own. */
typedef struct {
    void (*say)(const char *progress, void *context);
    void *context;
} Narrator;

/* Posts `body` with `call`, which gives the target and perhaps a sink. Asks again while the farm has too many such
 * requests. */
GBytes *slow_call(Api *api, const ApiCall *call, const json_t *body, const Narrator *narrator, GError **error);
json_t *slow_call_json(Api *api, const char *target, const json_t *body, const Narrator *narrator, GError **error);
