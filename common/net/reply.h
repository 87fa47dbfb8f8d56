/* Reads the farm's answers about units, which are a line of JSON and then a batch of blobs. */
#pragma once

#include "common/content/store.h"
#include "common/net/api.h"

/* Makes `call`, which has no sink, and gives the line. The blobs land in `store`, and their digests in `stored`, a text
 * list. Those that did not arrive whole are no failure: they can be asked for again. The caller owns the result. */
json_t *reply_receive(Api *api, const ApiCall *call, Store *store, GPtrArray *stored, GError **error);
