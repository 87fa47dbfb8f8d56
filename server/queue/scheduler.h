/* The life of an action: answered from the cache, merged or queued; then finished, tried again or cancelled.
 *
 * Any thread may call these. The caller owns what is returned.
 */
#pragma once

#include "server/db/jobs.h"
#include "server/queue/queue.h"

typedef struct {
    const Job *job;
    const json_t *request; /* what the worker gets: "tree", "settings", and perhaps "history", "deps" and "lock" */
    bool no_cache;
    bool tree_is_whole; /* the caller has just found all of that tree in the store */
    const char *watch;  /* as in FetchCheck */
} NewJob;

/* Gives the job as it was stored. It may wait for the servers that an equal job fetched from. */
Job *scheduler_submit_job(const Queue *queue, const NewJob *wish, GError **error);

/* An equal unit that is under way on one of `offers`, or else a new one. */
Action *scheduler_submit_unit(Db *db, const NewAction *unit, const GPtrArray *offers, GError **error);

/* A job that waits for the provider has no toolchain yet: its lane's need still names a target. This gives the jobs of
 * such a lane their toolchain, their result or their refusal, once that can be told. */
bool scheduler_place(const Queue *queue, const Lane *lane, GError **error);

/* What a worker says of an attempt. */
typedef struct {
    const char *state; /* "succeeded", "failed", "error" where the farm is to blame, or "crowded" for lack of memory */
    const char *message;
    json_t *whole;        /* the result, as it is stored and passed on */
    const Result *result; /* what was read of it, where it succeeded */
} Report;

/* Call these four within a transaction. */
bool scheduler_finish(Db *db, const Action *action, const Report *report, GError **error);
/* Ends an attempt that the farm is to blame for, and queues another if any is left. */
bool scheduler_retry(Db *db, const Action *action, const char *reason, bool counted, GError **error);
/* The same for all that a worker runs. */
bool scheduler_release_worker(Db *db, const char *worker, const char *reason, bool counted, GError **error);
/* The action stops once no job wants it. */
bool scheduler_cancel_job(Db *db, const Job *job, const char *reason, GError **error);

/* In sweep.c: ends what is overdue at `now`: leases, unwatched jobs, and actions that no worker can
 * run. */
bool scheduler_sweep(const Queue *queue, int64_t now, GError **error);

/* Call once at the start: nobody could reach the farm while it was down. */
bool scheduler_resume(Db *db, GError **error);

/* In waiting.c: what a queued action waits for, as text that completes "waiting for". */
json_t *scheduler_describe_wait(const Queue *queue, const Action *action, GError **error);
