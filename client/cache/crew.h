/* Shares a loop among the machine's processors. */
#pragma once

#include "common/error.h"

typedef bool CrewTask(unsigned index, void *context, GError **error);

/* How many threads are worth giving to hashing and writing files. */
unsigned crew_size(void);

/* Runs `task` for each index below `count`, in several threads. After a failure no more are begun. */
bool crew_run(unsigned count, CrewTask *task, void *context, GError **error);
