/* Where the sender of a request stands in the CI cache. It borrows from the request. */
#pragma once

#include "server/db/cache.h"
#include "server/http/request.h"

static inline CacheUser cache_user(const Request *request)
{
    return (CacheUser){request->namespace, request->role == ROLE_GUEST ? MAIN_SCOPE : json_text(request->key, "scope"),
                       json_text(request->key, "name")};
}
