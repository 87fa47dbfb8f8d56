/* The steps that ninja takes to be running. The worker may do one, and the others start as the job's tokens allow.
 *
 * While each step that waits has a known length, ninja may hand over more. So a long compile can start early, wherever
 * the build lists it. One thread calls this. */
#pragma once

#include <spawn.h>
#include <stdbool.h>
#include <sys/types.h>

#pragma GCC visibility push(hidden)

/* The descriptor from widen.sh. */
#define NINJA_TOKENS 8

/* ninja reads the step's output from `output`, a pipe. Gives an id that no process has. Unless it `may_wait`, the step
 * is done or running when this returns. */
pid_t ninja_steps_add(const char *command, char *const *variables, const posix_spawnattr_t *attributes, int output,
                      bool may_wait);

/* Counts a process that ninja has started by itself, with 1, or that has ended, with -1. */
void ninja_steps_count_other(int change);

/* How many more ninja may add now. */
int ninja_steps_room(bool may_wait);

/* Call it before ninja waits for output. False if it would wait for ever, since it `has_given_up` and all the steps
 * that are left have yet to start. */
bool ninja_steps_advance(bool has_given_up);

/* The process of the step with that id, 0 if it has none, or else the id itself. */
pid_t ninja_steps_process(pid_t id);

/* Waits for the step's end, and gives its status as waitpid() does. False if it is no step's id. */
bool ninja_steps_finish(pid_t id, int *status);

#pragma GCC visibility pop
