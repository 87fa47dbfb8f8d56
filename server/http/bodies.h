/* Holds requests' bodies while they arrive: in memory up to a bound, and otherwise in a file.
 * Any thread may call these. */
#pragma once

#include "common/base/bounds.h"
#include "server/http/request.h"

/* A body up to this size is read before its sender is known. */
#define SMALL_BODY (64 * KIB)

/* The large buffers that requests take turns with. The caller owns the queue. */
GAsyncQueue *bodies_new_buffers(void);

bool bodies_add(GAsyncQueue *buffers, Request *request, const char *data, size_t size, GError **error);
/* Frees what holds the request's body. */
void bodies_release(GAsyncQueue *buffers, Request *request);
