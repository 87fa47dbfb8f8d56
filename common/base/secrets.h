/* Where a user keeps keys and passwords. Any thread may call these. */
#pragma once

#include "common/base/text.h"

/* The usual files and folders, and those that this process's variables name. They need not exist.
 * A text list of absolute paths, which the caller owns. */
GPtrArray *secrets_of_user(void);

/* Adds `path` unless it is NULL or empty. */
void secrets_add(GPtrArray *secrets, const char *path);

/* Adds `folder` and each thing in it, since any of them may be a link to another disk. */
void secrets_add_folder(GPtrArray *secrets, const char *folder);
