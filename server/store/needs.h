/* The blobs that unfinished actions need. Any thread may call this, outside a transaction. */
#pragma once

#include "server/store/copies.h"

/* A set of digests, which the caller owns. A folder that many actions share is read once. */
GHashTable *needs_gather(Db *db, Store *store, Copies *copies, GError **error);
