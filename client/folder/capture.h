/* A copy of a file that something is writing to, which holds still until it has been uploaded. */
#pragma once

#include "common/base/fs.h"

/* What the regular file at `path` inside `folder` holds now. Any thread may call it. The caller owns the result. */
GBytes *capture_file(int folder, const char *path, GError **error);
