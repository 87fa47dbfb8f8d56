/* Writes the items of an index that have no contents of their own. Each replaces anything but a folder. */
#pragma once

#include "client/cache/root.h"
#include "common/content/archive_index.h"

/* A folder, a link or a pipe. A folder stays writable, whatever its mode. */
bool node_write(const Root *root, const ArchiveItem *item, GError **error);

/* Makes `path` another name of `first`, which has been written. Where the file system cannot, it makes a copy and
 * warns.
 */
bool node_link(const Root *root, const ArchiveItem *first, const char *path, GError **error);
