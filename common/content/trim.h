/* Keeps folders of cached files within a size. Any process may call it, while others use the files. */
#pragma once

#include "common/base/text.h"

/* Removes the files with the oldest times from the folders directly within `folders`, until the rest take at most
 * `size` on disk. Gives what they take then. */
int64_t trim_folders(Words folders, int64_t size);
