/* Shares a loop among threads. */
#pragma once

#include "common/base/error.h"

typedef bool ParallelTask(unsigned index, void *context, GError **error);

/* How many threads are worth giving to hashing and writing files. */
unsigned parallel_for_threads(void);

/* Runs `task` for each index below `count`, in up to `threads` threads. After a failure no more are begun. */
bool parallel_for(unsigned count, unsigned threads, ParallelTask *task, void *context, GError **error);
