/* What Slurm's pools could do for work that no connected worker takes. Any thread may call these.
 *
 * A pool's toolchains are known only from its workers. Until one has connected, and again some minutes after the last
 * has left, a pool is taken to have whatever its target may need.
 */
#pragma once

#include "server/db/pools.h"

/* Sets `*better` to whether a job should wait for a pool rather than go to `offer`, the best one now, or NULL.
 * Where a pool is known to lack what is needed, that replaces `*refusal`, if there is one. */
bool slurm_capacity_is_better(Db *db, const char *namespace, const json_t *need, const json_t *offer, bool *better,
                              GError **refusal, GError **error);

/* Whether a worker of the pool might serve the lane. Both are rows. */
bool slurm_capacity_may_serve(const json_t *pool, const json_t *lane);

/* Appends what each pool that might serve the lane is doing. */
bool slurm_capacity_describe(Db *db, const json_t *lane, GString *text, GError **error);
