/* Shares a loop among the machine's processors. */
#pragma once

#include "common/base/error.h"

typedef bool ParallelTask(unsigned index, void *context, GError **error);

/* How many threads are worth giving to hashing and writing files. */
unsigned parallel_for_threads(void);

/* Runs `task` for each index below `count`, in several threads. After a failure no more are begun. */
bool parallel_for(unsigned count, ParallelTask *task, void *context, GError **error);
