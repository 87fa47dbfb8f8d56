/* Holds requests' bodies while they arrive: in memory up to a bound, and otherwise in a file.
 *
 * Any thread may call any function except bodies_free().
 */
#pragma once

#include "common/base/bounds.h"
#include "server/http/request.h"

/* A body up to this size is read before its sender is known. */
#define SMALL_BODY (64 * KIB)

typedef struct Bodies Bodies;

/* The caller owns the result. */
Bodies *bodies_new(void);
void bodies_free(Bodies *bodies);

bool bodies_add(Bodies *bodies, Request *request, const char *data, size_t size, GError **error);
/* Frees what holds the request's body. */
void bodies_release(Bodies *bodies, Request *request);
