/* The queue: actions, their leases, and the results kept from them.
 *
 * An action is queued, then running under a lease, then succeeded, failed, cancelled or error; the jobs that wait on it
 * follow. Its deadline is when the lease lapses, or while queued, when it last had a worker that could run it.
 * Call whatever writes within a transaction. An action's id is the topic for its changes.
 */
#pragma once

#include "server/db/db.h"

#define LEASE_TIME (15 * G_TIME_SPAN_SECOND)

/* The topic for new work in a namespace. The caller owns it. */
char *actions_queue_topic(const char *namespace, const char *kind);

typedef struct {
    const char *namespace;
    const char *kind;
    const char *selector;
    const json_t *request;
    Digest request_key;
    const char *wanted; /* how a worker's fingerprint must start; may be NULL */
    bool fresh;         /* its units are not answered from the cache either */
    const char *parent; /* the action of the job that a unit is part of; may be NULL */
} NewAction;

/* These give a row with at least "id" and "state", or JSON null where there is none. */
json_t *actions_add(Db *db, const NewAction *action, GError **error);
json_t *actions_get(Db *db, const char *id, GError **error);
/* With "request" and "result"; and the latter alone. */
json_t *actions_get_body(Db *db, const char *id, GError **error);
json_t *actions_get_result(Db *db, const char *id, GError **error);
/* The job that runs under that lease. */
json_t *actions_find_lease(Db *db, const char *namespace, const char *lease, GError **error);
/* The unfinished actions that do the same, each with the "fingerprint" that it runs on, if it runs. */
json_t *actions_find_open(Db *db, const NewAction *action, GError **error);

/* Leases the oldest action of that kind that the worker can run. */
json_t *actions_lease(Db *db, const json_t *worker, const char *kind, GError **error);
/* Extends a lease that the worker holds, and gives its action. */
json_t *actions_renew(Db *db, const char *worker, const char *lease, GError **error);
json_t *actions_running_on(Db *db, const char *worker, GError **error);
/* `counted` says whether the attempt that ends counts towards the limit. */
bool actions_requeue(Db *db, const json_t *action, bool counted, GError **error);
bool actions_finish(Db *db, const char *id, const char *state, const char *message, const json_t *result,
                    GError **error);

/* Running actions whose lease has lapsed, and queued ones that have had no worker since `unserved_since`. */
json_t *actions_overdue(Db *db, int64_t now, int64_t unserved_since, GError **error);
/* Gives every unfinished action its time anew, after the farm was away. */
bool actions_forgive(Db *db, GError **error);

/* Rows of "kind", "selector", "state" and "count" for what is unfinished. */
json_t *actions_count_open(Db *db, const char *namespace, GError **error);

bool results_keep(Db *db, const json_t *action, const char *fingerprint, GError **error);
/* Rows of "id", "state", "fingerprint" and "result". */
json_t *results_find(Db *db, const char *namespace, const Digest *request_key, GError **error);
json_t *results_count(Db *db, const char *namespace, GError **error);
