/* This worker's own files as one toolchain's sandboxes show them, and whether what a run saw of them still holds. */
#pragma once

#include "common/observe/unit_fs.h"
#include "workers/farm/task.h"

/* The file system of the task's toolchain, under a unit's inputs where it has any. Adds what is mounted to the text
 * list `roots`, and borrows that. */
UnitFs *machine_fs_new(const Task *task, GPtrArray *roots, const json_t *inputs, const json_t *times, GError **error);

/* Whether any file that the toolchain's sandbox shows has changed since the task began. Never so in an environment. */
bool machine_has_changed(const Task *task);

/* Whether none of the toolchain's files and folders in `seen`, an array of Seen, has changed since that wall-clock
 * time. */
bool machine_is_untouched(const UnitFs *fs, const GArray *seen, int64_t since);

/* For work that must run again. Returns false. */
bool machine_fail_changed(const Task *task, GError **error);
