#include "server/queue/scheduler.h"

#include "common/project/artifact.h"
#include "server/db/logs.h"
#include "server/db/workers.h"
#include "server/queue/matching.h"
#include "server/slurm/slurm_capacity.h"
#include "server/store/storage.h"

#include <string.h>

#define MAX_ATTEMPTS 3
#define PLACED_AT_ONCE 200

/* Where a job goes. */
typedef struct {
    Lane lane;
    json_t *need;
    char *selector;
    json_t *offers; /* empty while it has to wait for Slurm */
} Placement;

static void placement_clear(Placement *placement)
{
    json_decref(placement->need);
    json_decref(placement->offers);
    g_free(placement->selector);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Placement, placement_clear)

/* Sets `*refusal` where neither a worker nor Slurm can serve `need`. */
static bool place(const Farm *farm, const char *namespace, const char *owner, json_t *need, Placement *placement,
                  GError **refusal, GError **error)
{
    g_autoptr(json_t) all = workers_distinct_offers(farm->db, namespace, NULL, g_get_real_time(), error);
    g_autoptr(json_t) offers = all ? matching_choose(all, need, refusal) : NULL;
    const json_t *offer = json_array_get(offers, 0);
    bool testable = matching_can_test(offer, need), wait = false;
    bool ideal = offer && !json_int(offer, "draining") && (testable || !json_object_get(need, "test"));
    if (!all || (!ideal && !slurm_capacity_is_better(farm->db, namespace, need, offer, &wait, refusal, error)))
        return false;
    if (wait) {
        g_clear_error(refusal);
        *placement =
            (Placement){.need = json_incref(need), g_strconcat(json_text(need, "target"), "/any", NULL), json_array()};
    } else if (offer) {
        *placement = (Placement){
            .need = matching_need_of_worker(need), g_strdup(json_text(offer, "selector")), g_steal_pointer(&offers)};
    } else {
        return true;
    }
    placement->lane = (Lane){namespace,
                             "job",
                             placement->selector,
                             "",
                             owner,
                             placement->need,
                             testable,
                             matching_slots(all, placement->selector)};
    return true;
}

/* A result that lacks its test is good only until a worker has the hardware. One from such a worker is final. */
static bool lacks_test(const json_t *result)
{
    return g_str_equal(json_text_or(result, "test", ""), "not run") && !json_flag(result, "had_hardware");
}

/* A kept result from a toolchain that is still on offer, and whose blobs all exist; or JSON null. */
static json_t *find_result(const Farm *farm, const Placement *placement, const Digest *key, GError **error)
{
    const char *namespace = placement->lane.namespace;
    g_autoptr(json_t) results = results_find(farm->db, namespace, key, error);
    json_each (row, results) {
        const json_t *result = json_object_get(row, "result");
        if (!matching_has_fingerprint(placement->offers, json_text(row, "fingerprint")) ||
            (placement->lane.testable && lacks_test(result)))
            continue;
        g_autoptr(GPtrArray) digests = artifacts_digests(json_object_get(result, "artifacts"));
        g_autoptr(GPtrArray) missing = storage_missing(farm, namespace, NULL, digests, error);
        if (!missing || missing->len == 0)
            return missing ? json_incref(row) : NULL;
    }
    return results ? json_null() : NULL;
}

static bool check_inputs(const Farm *farm, const char *namespace, const json_t *request, GError **error)
{
    Digest root;
    if (!json_digest(request, "tree", &root, error))
        return false;
    g_autoptr(GPtrArray) listing = storage_list_tree(farm, namespace, &root, error);
    g_autoptr(GPtrArray) histories = text_list_new();
    if (json_text(request, "history"))
        text_list_add_once(histories, json_text(request, "history"));
    json_each (dependency, json_object_get(request, "deps"))
        text_list_add_once(histories, json_text(dependency, "history"));
    return listing && storage_require(farm, namespace, histories, error);
}

/* An action that two keys want goes with the one that has less waiting, so that asking second costs no place. */
static bool share(Db *db, const json_t *action, const Lane *lane, GError **error)
{
    if (g_str_equal(json_text(action, "owner"), lane->owner))
        return true;
    g_autofree char *id = lanes_open(db, lane, error);
    g_autoptr(json_t) ours = id ? lanes_get(db, id, error) : NULL;
    g_autoptr(json_t) theirs = ours ? lanes_get(db, json_text(action, "lane_id"), error) : NULL;
    return theirs &&
           (json_int(ours, "queued") + 1 >= json_int(theirs, "queued") || actions_move(db, action, lane, error));
}

static json_t *enqueue(Db *db, const NewAction *action, const json_t *offers, GError **error)
{
    g_autoptr(json_t) open = action->fresh ? json_array() : actions_find_open(db, action, error);
    json_each (other, open) {
        if (g_str_equal(json_text(other, "state"), "queued"))
            return share(db, other, &action->lane, error) ? json_incref(other) : NULL;
        if (matching_has_fingerprint(offers, json_text(other, "fingerprint")))
            return json_incref(other);
    }
    return open ? actions_add(db, action, error) : NULL;
}

typedef struct {
    const NewAction *action;
    const json_t *offers;
    const NewJob *job; /* or NULL */
    json_t *row;       /* of the job, or else of the action */
} Submission;

static bool write_submission(Db *db, void *context, GError **error)
{
    Submission *submission = context;
    g_autoptr(json_t) action = enqueue(db, submission->action, submission->offers, error);
    submission->row =
        action && submission->job ? jobs_add(db, submission->job, action, false, error) : g_steal_pointer(&action);
    return submission->row;
}

static json_t *submit(const Farm *farm, const NewAction *action, const json_t *offers, const NewJob *job,
                      GError **error)
{
    Submission submission = {action, offers, job};
    if (!db_write_together(farm->db, write_submission, &submission, error))
        g_clear_pointer(&submission.row, json_decref);
    return submission.row;
}

json_t *scheduler_submit_unit(const Farm *farm, const NewAction *unit, const json_t *offers, GError **error)
{
    return submit(farm, unit, offers, NULL, error);
}

json_t *scheduler_submit_job(const Farm *farm, const NewJob *job, const json_t *request, bool use_cache, GError **error)
{
    g_autoptr(json_t) need = matching_need(json_object_get(request, "settings"));
    g_auto(Placement) placement = {0};
    g_autoptr(GError) refusal = NULL;
    if (!place(farm, job->namespace, job->public_key, need, &placement, &refusal, error) ||
        (refusal && !fail_with(error, &refusal)))
        return NULL;
    NewAction action = {placement.lane, request, json_canonical_digest(request), .fresh = !use_cache};

    /* Checking a large tree takes long enough for an equal job to finish, so look before and after. */
    for (int look = 0; look < 2; look++) {
        g_autoptr(json_t) result = use_cache ? find_result(farm, &placement, &action.request_key, error) : json_null();
        if (!json_is_null(result))
            return result ? jobs_add(farm->db, job, result, true, error) : NULL;
        if (look == 0 && !check_inputs(farm, job->namespace, request, error))
            return NULL;
    }
    return submit(farm, &action, placement.offers, job, error);
}

bool scheduler_is_unplaced(const json_t *lane)
{
    return json_text(json_object_get(lane, "need"), "target");
}

static bool place_action(const Farm *farm, const json_t *known, const Placement *placement, const GError *refusal,
                         GError **error)
{
    Db *db = farm->db;
    Digest key;
    bool may_hit = !refusal && !json_int(known, "fresh") && digest_parse(json_text(known, "request_key"), &key);
    g_autoptr(json_t) hit = may_hit ? find_result(farm, placement, &key, error) : json_null();
    g_autoptr(Transaction) transaction = hit ? db_begin(db, error) : NULL;
    g_autoptr(json_t) action = transaction ? actions_get(db, json_text(known, "id"), error) : NULL;
    /* It may have been cancelled meanwhile, or placed by another daemon. */
    if (!json_equal(action, known))
        return action;
    bool done = refusal               ? actions_finish(db, action, "error", refusal->message, NULL, error)
                : json_is_object(hit) ? actions_answer_with(db, action, json_text(hit, "id"), error)
                                      : actions_move(db, action, &placement->lane, error);
    return done && db_commit(transaction, error);
}

bool scheduler_place(const Farm *farm, const json_t *lane, GError **error)
{
    g_auto(Placement) placement = {0};
    g_autoptr(GError) refusal = NULL;
    if (!place(farm, json_text(lane, "namespace"), json_text(lane, "owner"), json_object_get(lane, "need"), &placement,
               &refusal, error))
        return false;
    if (!refusal && json_array_size(placement.offers) == 0)
        return true;
    g_autoptr(json_t) actions = actions_queued_in(farm->db, json_text(lane, "id"), INT64_MAX, PLACED_AT_ONCE, error);
    json_each (action, actions)
        if (!place_action(farm, action, &placement, refusal, error))
            return false;
    return actions;
}

bool scheduler_retry(const Farm *farm, const json_t *action, const char *reason, bool counted, GError **error)
{
    const char *id = json_text(action, "id"), *worker = json_text(action, "worker_name");
    g_message("action %s on worker %s: %s", id, worker, reason);
    if (counted && json_int(action, "attempts") >= MAX_ATTEMPTS) {
        g_autofree char *message = g_strdup_printf("the farm gave up after %d attempts; in the last, on worker %s, %s",
                                                   MAX_ATTEMPTS, worker, reason);
        return actions_finish(farm->db, action, "error", message, NULL, error);
    }
    g_autofree char *note = g_strdup_printf("\naccelfarm: on worker %s, %s; starting again\n", worker, reason);
    return logs_append(farm->db, id, note, strlen(note), error) && actions_requeue(farm->db, action, counted, error);
}

bool scheduler_release_worker(const Farm *farm, const char *worker, const char *reason, bool counted, GError **error)
{
    g_autoptr(json_t) actions = actions_running_on(farm->db, worker, error);
    json_each (action, actions)
        if (!scheduler_retry(farm, action, reason, counted, error))
            return false;
    return actions;
}

bool scheduler_cancel_job(const Farm *farm, const json_t *job, const char *reason, GError **error)
{
    bool last;
    if (!jobs_cancel(farm->db, job, reason, &last, error))
        return false;
    if (!last)
        return true;
    g_autoptr(json_t) action = actions_get(farm->db, json_text(job, "action_id"), error);
    return action && actions_finish(farm->db, action, "cancelled", reason, NULL, error);
}
