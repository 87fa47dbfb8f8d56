/* What Slurm's pools could do for work that no connected worker takes. Any thread may call these.
 *
 * A pool's toolchains are known only from its workers. Until one has connected, and again some minutes after the last
 * has left, a pool is taken to have whatever its target may need.
 */
#pragma once

#include "server/db/pools.h"
#include "server/queue/queue.h"

extern const Provider slurm_provider;

/* Whether a worker of the pool might serve the lane.  */
bool slurm_capacity_may_serve(const Pool *pool, const Lane *lane);
