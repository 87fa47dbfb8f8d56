/* Follows what a job's processes, its units and its worker do with the source and with the worker's system, and gives
 * that as a footprint. Unlike a unit's files, a job's are too many to model, so each path is looked up in the real
 * workspace while its system call waits. Any thread may call any function except job_watch_free(). */
#pragma once

#include "common/observe/observer.h"
#include "common/observe/record.h"
#include "common/project/footprint.h"
#include "workers/farm/task.h"

typedef struct JobWatch JobWatch;

/* Borrows `task`, and the descriptor of its workspace. The caller owns the result. */
JobWatch *job_watch_new(const Task *task, int workspace);
void job_watch_free(JobWatch *watch);

/* For an Observer, with the JobWatch as its context. */
void job_watch_note(const Access *access, void *context);
/* For what the worker itself reads: a path in the sandbox, or a use of the source. */
void job_watch_read(JobWatch *watch, const char *path);
void job_watch_use(JobWatch *watch, SourceUse kind, const char *path);
/* For an array of Seen that it has found to hold. */
void job_watch_use_all(JobWatch *watch, const GArray *seen);

/* Whether a unit's result is what this job's toolchain would give, on whichever worker it ran. */
bool job_watch_admits(JobWatch *watch, const Record *record);

/* Whether the job's result stands, whatever has changed on the worker meanwhile. */
bool job_watch_is_steady(JobWatch *watch);

/* Uploads the footprint's blobs, and sets it in `result`, unless something could not be followed. */
bool job_watch_report(JobWatch *watch, const GPtrArray *listing, const Digest *setup, json_t *result, GError **error);

/* The id of the action, among those that the task's request offers, whose footprint holds here with `setup`; or NULL.
 * Borrows. */
const char *job_watch_find_earlier(const Task *task, const Digest *setup);
