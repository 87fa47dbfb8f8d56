/* Jobs: each is one caller's request, served by an action that other jobs may share. The caller owns what is
 * returned. */
#pragma once

#include "server/db/actions.h"

typedef struct {
    const char *namespace, *public_key, *key_name, *name, *target;
    const json_t *source;
    int64_t patience; /* how long it may go unwatched before it is cancelled; 0 for ever */

    /* Only a job that was read has these. */
    const char *id, *action_id, *state, *message;
    bool cached;
    int64_t created_at;
    const json_t *cut; /* for jobs_cut() */
} Job;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, shape_unref)

typedef struct {
    const char *namespace;
    /* Each of these may be NULL. */
    const char *state; /* or "cached" */
    const char *target;
    const char *key_name; /* in any case */
    const char *commit;   /* or its start, in lower-case hex */
    /* Only jobs that are older, or as old and with a lower id. */
    int64_t before;
    const char *before_id;
} JobFilter;

Job *jobs_add(Db *db, const Job *job, const Action *action, bool cached, GError **error);
/* Fails with FARM_ERROR_NOT_FOUND where there is none. */
Job *jobs_get(Db *db, const char *namespace, const char *id, GError **error);
/* Newest first. */
GPtrArray *jobs_list(Db *db, const JobFilter *filter, int64_t limit, GError **error);
GPtrArray *jobs_abandoned(Db *db, int64_t now, GError **error);

/* Some of the jobs that have ended since they were last asked for. Among all daemons, each is given once. Call it
 * outside a transaction. */
#define JOBS_TAKEN_AT_ONCE 200
GPtrArray *jobs_take_ended(Db *db, GError **error);

/* An action goes on when one of its jobs is cancelled. This puts `action` back to how it was for `job` at its end. */
void jobs_cut(const Job *job, Action *action);
/* Where its log ends, or INT64_MAX for where its action's does. */
int64_t jobs_log_end(const Job *job);
/* How long it has been in the queue until `now`, over all attempts. `action` is as jobs_cut() leaves it. */
int64_t jobs_wait(const Job *job, const Action *action, int64_t now);

bool jobs_is_open(const Job *job);
bool jobs_watch(Db *db, const Job *job, GError **error);
bool jobs_forgive(Db *db, GError **error);

/* Within a transaction. Sets `*last` to whether no other job waits on its action. */
bool jobs_cancel(Db *db, const Job *job, const char *message, bool *last, GError **error);
