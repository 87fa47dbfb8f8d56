/* Starts workers through Slurm while work waits for them. */
#pragma once

#include "server/farm.h"

/* `specs` are the values of --slurm, and may be NULL. Borrows `farm`, which is complete. The caller owns the result. */
Slurm *slurm_start(const Farm *farm, Words specs, const char *state, GError **error);
void slurm_stop(Slurm *slurm);

/* For a namespace's status: a list, which the caller owns. */
json_t *slurm_describe(const Farm *farm, const char *namespace, GError **error);
