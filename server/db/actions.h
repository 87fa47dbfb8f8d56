/* The queue: actions, their leases, and the results kept from them.
 *
 * An action is queued, then running under a lease, then succeeded, failed, cancelled or error; the jobs that wait on it
 * follow. Its deadline is when the lease lapses, or while queued, when it was queued. Until it ends it lies in a lane.
 * Call whatever writes within a transaction. An action's id is the topic for its changes.
 * The caller owns what is returned. Where no action is found, its `id` is NULL.
 */
#pragma once

#include "server/db/lanes.h"

#define LEASE_TIME (15 * G_TIME_SPAN_SECOND)

typedef struct {
    const char *id, *state, *message, *parent_id;
    const char *lane_id, *namespace, *kind, *selector, *wanted, *owner; /* as its lane has them */
    const char *lease, *worker_id, *worker_name, *fingerprint;          /* of its latest attempt */
    Digest request_key;
    bool no_cache; /* its units are not answered from the cache either */
    bool dated;    /* see actions_date() */
    bool is_pass;
    bool lent;               /* it waits for its passes, and has given up its slot */
    int64_t expected_memory; /* from earlier runs, and from this one so far; `memory` is what a manifest asks for */
    int64_t memory, attempts, log_start, log_size, created_at, started_at, finished_at;
    int64_t lost_time;        /* what its earlier attempts spent on workers */
    json_t *request, *result; /* only from the functions that say so */
} Action;
extern const Shape action_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Action, shape_unref)

/* What a unit takes. Zeros stand for little, or for not known. */
typedef struct {
    int64_t microseconds, memory;
} Cost;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cost, shape_unref)

typedef struct {
    Lane lane;
    const json_t *request;
    Digest request_key;
    bool no_cache;
    const Action *parent; /* the job that a unit is part of, or the compile that a pass is; may be NULL */
    Cost cost;
} NewAction;

/* What the daemon reads of a successful result. The rest it only passes on. */
typedef struct {
    const json_t *toolchain;
    /* A job's */
    const json_t *artifacts;
    const json_t *fetched;   /* as in common/project/fetch.h; NULL where it fetched nothing */
    const json_t *footprint; /* as in common/project/footprint.h; NULL where the job could not be followed */
    const char *reused;      /* in place of all else: the earlier action whose footprint holds on its worker */
    Words records;           /* of its units */
    const char *test;
    bool had_hardware;
    /* A unit's */
    Digest record;
    Words blobs;
    bool keep;
    int64_t peak_memory;
} Result;
extern const Shape result_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Result, shape_unref)

/* Gives its `id` and `state`. */
Action *actions_add(Db *db, const NewAction *action, GError **error);
Action *actions_get(Db *db, const char *id, GError **error);
/* With its `request`, and perhaps its `result`, which may be large. */
Action *actions_get_body(Db *db, const char *id, bool with_result, GError **error);
/* Only its `request`; and only its `result`. */
Action *actions_get_request(Db *db, const char *id, GError **error);
Action *actions_get_result(Db *db, const char *id, GError **error);
/* The one that runs under that lease. */
Action *actions_find_lease(Db *db, const char *namespace, const char *lease, GError **error);
/* The unfinished actions that do the same. */
GPtrArray *actions_find_open(Db *db, const NewAction *action, GError **error);

/* Notes, outside a transaction, that a running job has asked a server for something that may change. What it got may
 * then be too old for a job that comes later. */
bool actions_date(Db *db, const Action *action, GError **error);

/* The oldest of a lane that were queued before that time. */
GPtrArray *actions_queued_in(Db *db, const char *lane, int64_t before, int64_t most, GError **error);
/* Puts a queued action into another lane. */
bool actions_move(Db *db, const Action *action, const Lane *lane, GError **error);
/* Takes "earlier" out of its request. */
bool actions_forget_earlier(Db *db, const Action *action, GError **error);
/* Ends an action, and gives its jobs the result of an earlier one as a hit. */
bool actions_answer_with(Db *db, const Action *action, const char *earlier, GError **error);

/* Those that are first in a lane, with `id`, `kind`, `selector`, `no_cache` and `expected_memory`. The oldest lead, and
 * a long one counts as older. A draining worker gets only units that its own work waits for. */
GPtrArray *actions_first_in(Db *db, const Worker *worker, const char *lane, int64_t most, GError **error);
/* The first of those, or a given one, which no other transaction gets until this one ends. Its `id` is NULL where none
 * can be had. */
Action *actions_claim_first(Db *db, const Worker *worker, const char *lane, GError **error);
Action *actions_claim(Db *db, const char *id, GError **error);
/* For a claimed one, with its lane from lanes_for_worker(). Sets its `lease`. */
bool actions_lease(Db *db, const Worker *worker, const Lane *lane, Action *action, GError **error);
/* The action that a worker holds under that lease, with its request. */
Action *actions_find_held(Db *db, const char *worker, const char *lease, GError **error);
/* Extends the lease if the worker holds it, and notes the memory that the action has. */
bool actions_renew(Db *db, const char *worker, const char *lease, int64_t memory, GError **error);
bool actions_lend(Db *db, const Action *action, GError **error);
bool actions_expect_memory(Db *db, const Action *action, int64_t memory, GError **error);
GPtrArray *actions_running_on(Db *db, const char *worker, GError **error);
/* `counted` says whether the attempt that ends counts towards the limit. */
bool actions_requeue(Db *db, const Action *action, bool counted, GError **error);
/* `action` must be as it is now. */
bool actions_finish(Db *db, const Action *action, const char *state, const char *message, const json_t *result,
                    GError **error);

/* Running actions whose lease has lapsed. */
GPtrArray *actions_overdue(Db *db, int64_t now, GError **error);
/* All that are unfinished, with `id` and `namespace`. */
GPtrArray *actions_list_open(Db *db, GError **error);
/* Gives every lease and every unit its time anew, after the farm was away. */
bool actions_forgive(Db *db, GError **error);

/* `family` is what requests that differ only in their trees have in common. */
bool results_keep(Db *db, const Action *action, const char *fingerprint, const Digest *family, GError **error);
/* Keeps the result of the action `id` under another key or fingerprint too, if it is kept at all, as `*was_kept` says.
 * It may be called outside a transaction. */
bool results_share(Db *db, const char *namespace, const Digest *request_key, const char *fingerprint, const char *id,
                   bool in_family, bool *was_kept, GError **error);
/* The actions whose results are kept, with `id`, `state`, `request_key`, `fingerprint` and `result`. */
GPtrArray *results_find(Db *db, const char *namespace, const Digest *request_key, GError **error);
/* The same: the latest under that key, and then the latest others of the family. */
GPtrArray *results_find_family(Db *db, const char *namespace, const Digest *request_key, const Digest *family,
                               int64_t most, GError **error);
json_t *results_count(Db *db, const char *namespace, GError **error);
