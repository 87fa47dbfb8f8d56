/* Starts workers through Slurm while work waits for them. */
#pragma once

#include "server/auth/identity.h"

typedef struct Slurm Slurm;

/* `specs` are the values of --slurm, and may be NULL. `secrets` are paths to hide from jobs, on nodes that share
 * them. Borrows `db` and `identity`. The caller owns the result. */
Slurm *slurm_start(Db *db, const Identity *identity, Words specs, const char *state, Words secrets, GError **error);
/* The workers go on, and the next daemon looks after them. */
void slurm_stop(Slurm *slurm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Slurm, slurm_stop)
