/* Says which files of a checkout, or of a plain folder, git would ignore. Belongs to one thread. */
#pragma once

#include "common/base/error.h"

typedef struct Ignore Ignore;

/* For `folder`, an absolute path without links, and the checkout around it if there is one. The caller owns the result.
 */
Ignore *ignore_open(const char *folder, GError **error);
void ignore_free(Ignore *ignore);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ignore, ignore_free)

/* `path` is relative to the folder. A tracked file is never ignored, and neither is a folder that holds one. */
bool ignore_applies(Ignore *ignore, const char *path, bool is_folder);
