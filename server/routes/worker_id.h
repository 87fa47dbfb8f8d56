/* A worker chooses the id in its routes. The farm's id for it also covers its key, so no key can act as another's
 * worker. */
#pragma once

#include "server/http/request.h"

static inline Digest worker_id(const Request *request)
{
    g_autoptr(Hasher) hasher = hasher_new();
    hasher_add_text(hasher, request->public_key);
    hasher_add_text(hasher, request->subject);
    return hasher_finish(hasher);
}
