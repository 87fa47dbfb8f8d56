/* The life of a pool's workers: from a place under the limit and a new key, to the key's revocation.
 *
 * All that must last is in the database, so any daemon with the same pool carries on. These block on Slurm's commands.
 */
#pragma once

#include "server/auth/identity.h"

#include "server/slurm/batch.h"

typedef struct {
    Db *db;
    const Identity *identity;
    const Spec *spec;
    const Latch *stop;
} Launcher;

/* Submits workers until `wanted` are on their way, within the limit. A failure of sbatch is noted in the pool. */
bool launches_start(const Launcher *launcher, int64_t wanted, GError **error);

/* Asks Slurm how they are doing. Prolongs the keys of those that go on, and revokes the others'.
 * With `unwanted`, those that have not started are cancelled. */
bool launches_review(const Launcher *launcher, bool unwanted, GError **error);
