/* Turns a declared environment into blobs of a namespace. This blocks, within the visit's deadline. */
#pragma once

#include "common/project/pin.h"
#include "server/sources/access.h"

typedef struct {
    const Declaration *declared;
    const char *target, *name; /* the job's */
    const json_t *lock;
    bool fresh; /* whether to solve anew what the lock does not pin */
} EnvironmentRequest;

/* Adds to a job's order its "environment", "machine" and "pin". */
bool resolution_add(const Visit *visit, const EnvironmentRequest *request, json_t *order, GError **error);
