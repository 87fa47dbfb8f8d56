/* An environment's folder on a worker: its root, the variables that its packages set, and its size. */
#pragma once

#include "workers/farm/task.h"

/* Makes the folder at `place`, from blobs that it downloads. `lent` is as in lent.h. */
bool unpacking_run(const Task *task, const char *digest, const char *place, const char *lent, GError **error);

/* These are for a folder that is whole. The size is -1 where it is not. The caller owns the System. */
int64_t unpacking_size(const char *folder);
System *unpacking_load(const char *folder, const char *digest, const char *lent);
