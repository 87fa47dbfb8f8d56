/* The blobs that unfinished actions need. */
#pragma once

#include "server/farm.h"

/* A set of digests, which the caller owns. A folder that many actions share is read once. */
GHashTable *needs_gather(const Farm *farm, GError **error);
