/* Starts workers through Slurm while work waits for them. */
#pragma once

#include "server/farm.h"

/* `specs` are the values of --slurm, and may be NULL. `secrets` are paths to hide from jobs, on nodes that share
 * them. Borrows `farm`, which is complete. The caller owns the result. */
Slurm *slurm_start(const Farm *farm, Words specs, const char *state, Words secrets, GError **error);
/* The workers go on, and the next daemon looks after them. */
void slurm_stop(Slurm *slurm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Slurm, slurm_stop)

/* For a namespace's status: a list, which the caller owns. Each pool has "target", "partition", "limit", the numbers of
 * workers "running" and "pending", and of "failures" in a row, with the last "error" and the time of the "retry". */
json_t *slurm_describe(const Farm *farm, const char *namespace, GError **error);
