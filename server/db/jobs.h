/* Jobs: each is one caller's request, served by an action that other jobs may share. */
#pragma once

#include "server/db/db.h"

typedef struct {
    const char *namespace;
    const char *public_key;
    const char *key_name;
    const char *name;
    const char *target;
    const json_t *source;
    int64_t patience; /* how long it may go unwatched before it is cancelled; 0 for ever */
} NewJob;

typedef struct {
    const char *namespace;
    /* Each of these may be NULL. */
    const char *state;
    const char *target;
    const char *key_name;
    const char *commit; /* or its start, in lower-case hex */
    /* Only jobs that are older, or as old and with a lower id. */
    int64_t before;
    const char *before_id;
} JobFilter;

/* These give rows of the table; the first two give one, or JSON null. */
json_t *jobs_add(Db *db, const NewJob *job, const json_t *action, bool cached, GError **error);
json_t *jobs_get(Db *db, const char *namespace, const char *id, GError **error);
/* Newest first. */
json_t *jobs_list(Db *db, const JobFilter *filter, int64_t limit, GError **error);
/* The job's row in db/actions.h, with its "request" but not its result, which may be large. */
json_t *jobs_get_action(Db *db, const json_t *job, GError **error);
json_t *jobs_abandoned(Db *db, int64_t now, GError **error);

bool jobs_is_open(const json_t *job);
bool jobs_watch(Db *db, const json_t *job, GError **error);
bool jobs_forgive(Db *db, GError **error);

/* Within a transaction. Sets `*last` to whether no other job waits on its action. */
bool jobs_cancel(Db *db, const json_t *job, const char *message, bool *last, GError **error);
