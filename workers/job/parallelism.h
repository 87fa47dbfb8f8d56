/* How many steps a job's build runs at once, which follows the size of the farm while it runs.
 *
 * The number is that of the tokens in a pipe, and one more. make takes them as a jobserver's. ninja only counts them;
 * see ninja_preload.c. widen.sh stands before both. Any thread may call parallelism_follow().
 */
#pragma once

#include "workers/job/job.h"

typedef struct Parallelism Parallelism;

/* Sets $ACCELFARM_JOBS, for tools that can only be told once, and writes the scripts. */
bool parallelism_set_up(Job *job, GError **error);

/* Makes the pipe, and lets the command have the processes. The caller owns the result. */
Parallelism *parallelism_open(const Job *job, Sandbox *sandbox, Command *command, GError **error);
void parallelism_free(Parallelism *parallelism);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Parallelism, parallelism_free)

/* With the Parallelism as its context: says how many slots the farm has now. It only ever grows. */
void parallelism_follow(int64_t slots, void *context);
