/* The life of an action: answered from the cache, merged or queued; then finished, tried again or cancelled.
 *
 * Any thread may call these. Rows are as in db/, and the caller owns those returned.
 */
#pragma once

#include "server/db/actions.h"
#include "server/db/jobs.h"
#include "server/farm.h"

/* `request` is what the worker gets: "tree", "settings", and perhaps "history" and "deps".
 * Gives the new job's row. */
json_t *scheduler_submit_job(const Farm *farm, const NewJob *job, const json_t *request, bool use_cache,
                             GError **error);

/* An equal unit that is under way on one of `offers`, or else a new one. */
json_t *scheduler_submit_unit(const Farm *farm, const NewAction *unit, const json_t *offers, GError **error);

/* A job that waits for Slurm has no toolchain yet. Its lane's need still names a target. */
bool scheduler_is_unplaced(const json_t *lane);
/* Gives the jobs of such a lane their toolchain, their result or their refusal, once that can be told. */
bool scheduler_place(const Farm *farm, const json_t *lane, GError **error);

/* Within a transaction: ends an attempt that the farm is to blame for, and queues another if any is left. */
bool scheduler_retry(const Farm *farm, const json_t *action, const char *reason, bool counted, GError **error);

/* Within a transaction: the same for all that a worker runs. */
bool scheduler_release_worker(const Farm *farm, const char *worker, const char *reason, bool counted, GError **error);

/* Within a transaction. The action stops once no job wants it. */
bool scheduler_cancel_job(const Farm *farm, const json_t *job, const char *reason, GError **error);

/* Ends what is overdue at `now`: leases, unwatched jobs, and actions that no worker can run. See sweep.c. */
bool scheduler_sweep(const Farm *farm, int64_t now, GError **error);

/* Call once at the start: nobody could reach the farm while it was down. */
bool scheduler_resume(const Farm *farm, GError **error);
