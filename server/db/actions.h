/* The queue: actions, their leases, and the results kept from them.
 *
 * An action is queued, then running under a lease, then succeeded, failed, cancelled or error; the jobs that wait on it
 * follow. Its deadline is when the lease lapses, or while queued, when it was queued. Until it ends it lies in a lane.
 * Call whatever writes within a transaction. An action's id is the topic for its changes.
 */
#pragma once

#include "server/db/lanes.h"

#define LEASE_TIME (15 * G_TIME_SPAN_SECOND)

typedef struct {
    Lane lane;
    const json_t *request;
    Digest request_key;
    bool fresh;           /* its units are not answered from the cache either */
    const json_t *parent; /* the action of the job that a unit is part of; may be NULL */
} NewAction;

/* These give a row with at least "id" and "state", or JSON null where there is none. */
json_t *actions_add(Db *db, const NewAction *action, GError **error);
json_t *actions_get(Db *db, const char *id, GError **error);
/* With "request" and "result"; and each of those alone. */
json_t *actions_get_body(Db *db, const char *id, GError **error);
json_t *actions_get_request(Db *db, const char *id, GError **error);
json_t *actions_get_result(Db *db, const char *id, GError **error);
/* The job that runs under that lease. */
json_t *actions_find_lease(Db *db, const char *namespace, const char *lease, GError **error);
/* The unfinished actions that do the same, each with the "fingerprint" that it runs on, if it runs. */
json_t *actions_find_open(Db *db, const NewAction *action, GError **error);

/* The oldest of a lane that were queued before that time. */
json_t *actions_queued_in(Db *db, const char *lane, int64_t before, int64_t most, GError **error);
/* Puts a queued action into another lane. */
bool actions_move(Db *db, const json_t *action, const Lane *lane, GError **error);
/* Ends a queued action, and gives its jobs the result of an earlier one as a hit. */
bool actions_answer_with(Db *db, const json_t *action, const char *earlier, GError **error);

/* Leases the oldest action of a row of lanes_for_worker(), and gives its "id" and "lease", or JSON null.
 * A draining worker gets only a unit that one of its own jobs waits for. */
json_t *actions_lease(Db *db, const json_t *worker, const json_t *lane, GError **error);
/* The action that a worker holds under that lease; actions_renew() also extends it. */
json_t *actions_find_held(Db *db, const char *worker, const char *lease, GError **error);
json_t *actions_renew(Db *db, const char *worker, const char *lease, GError **error);
json_t *actions_running_on(Db *db, const char *worker, GError **error);
/* `counted` says whether the attempt that ends counts towards the limit. */
bool actions_requeue(Db *db, const json_t *action, bool counted, GError **error);
/* `action` is its row as it is now. */
bool actions_finish(Db *db, const json_t *action, const char *state, const char *message, const json_t *result,
                    GError **error);

/* Running actions whose lease has lapsed. */
json_t *actions_overdue(Db *db, int64_t now, GError **error);
/* Gives every lease and every unit its time anew, after the farm was away. */
bool actions_forgive(Db *db, GError **error);

/* Rows of "kind", "selector", "state" and "count" for what is unfinished. */
json_t *actions_count_open(Db *db, const char *namespace, GError **error);

bool results_keep(Db *db, const json_t *action, const char *fingerprint, GError **error);
/* Rows of "id", "state", "fingerprint" and "result". */
json_t *results_find(Db *db, const char *namespace, const Digest *request_key, GError **error);
json_t *results_count(Db *db, const char *namespace, GError **error);
