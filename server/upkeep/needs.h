/* The blobs that unfinished actions need. A Needs belongs to one thread at a time. */
#pragma once

#include "server/farm.h"

typedef struct Needs Needs;

/* Borrows `farm`. The caller owns the result. */
Needs *needs_new(const Farm *farm);
void needs_free(Needs *needs);

/* A set of digests, which the caller owns and may use until the next call. A tree is read once for each action, however
 * often this is called. */
GHashTable *needs_gather(Needs *needs, GError **error);
