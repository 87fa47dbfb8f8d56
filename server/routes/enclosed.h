/* Blobs that come within a request, in a batch. They become the sender's, and their digests go to `stored`, a text
 * list. */
#pragma once

#include "server/http/request.h"

bool enclosed_store(const Request *request, GBytes *batch, GPtrArray *stored, GError **error);
/* As request_json(), where the body may also be a line of JSON with a batch after it. */
json_t *enclosed_json(Request *request, GPtrArray *stored, GError **error);
