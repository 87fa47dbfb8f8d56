/* Finds how large a tree's listing would be, without making it. A few small blobs can name billions of files. */
#pragma once

#include "common/content/tree.h"

/* Sets `*bytes` to the memory that tree_list() will take, or fails as it would for a tree that is too large. Each
 * distinct folder is read once for each depth at which it lies. */
bool tree_weigh(Store *store, const Digest *root, TreeFetch fetch, void *context, int64_t *bytes, GError **error);
