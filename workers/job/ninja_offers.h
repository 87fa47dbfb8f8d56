/* The part of accelfarm-ninja.preload that offers steps to the worker, several at a time; see unit/step.h. One thread
 * calls it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* How many await their answers, and how many can. */
int ninja_offers_pending(void);
#define MAX_OFFERS 4

/* False if the worker cannot be asked about that command. `step` comes back with the answer. */
bool ninja_offers_send(void *step, const char *command, char *const *variables, bool waits);

/* The step that has its answer, or NULL if there is none. An offer that fails is answered with 0. */
void *ninja_offers_receive(bool may_block, int64_t *answer);

#pragma GCC visibility pop
