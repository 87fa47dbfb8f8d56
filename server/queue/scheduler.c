#include "server/queue/scheduler.h"

#include "common/project/toolchain.h"
#include "server/db/costs.h"
#include "server/db/logs.h"
#include "server/db/purges.h"
#include "server/db/units.h"
#include "server/queue/matching.h"
#include "server/queue/offers.h"
#include "server/queue/reuse.h"
#include "server/queue/room.h"

#include <string.h>

#define MAX_ATTEMPTS 3
#define PLACED_AT_ONCE 200

/* Where a job goes. */
typedef struct {
    Lane lane;
    Need need; /* borrows */
    char *selector;
    GPtrArray *offers; /* NULL while it has to wait for the provider */
} Placement;

static void placement_clear(Placement *placement)
{
    g_clear_pointer(&placement->offers, g_ptr_array_unref);
    g_free(placement->selector);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Placement, placement_clear)

/* Sets `*refusal` where neither a worker nor the provider can serve `need`. */
static bool place(const Queue *queue, const char *namespace, const char *owner, const Need *need, Placement *placement,
                  GError **refusal, GError **error)
{
    g_autoptr(GPtrArray) all = offers_find(queue->db, queue->lookups, namespace, NULL, error);
    g_autoptr(GPtrArray) offers = all ? matching_choose(all, need, refusal) : NULL;
    const Offer *offer = offers ? offers->pdata[0] : NULL;
    bool testable = offer && matching_can_test(offer, need), wait = false;
    bool ideal = offer && !offer->draining && (testable || !need->test);
    if (!all || (!ideal && !queue->provider->is_better(queue->db, namespace, need, offer, &wait, refusal, error)))
        return false;
    if (wait) {
        g_clear_error(refusal);
        *placement = (Placement){.need = *need, g_strconcat(need->target, "/any", NULL)};
    } else if (offer) {
        *placement = (Placement){.need = {need->memory, need->test, .environment = need->environment,
                                          need->environment ? need->target : NULL},
                                 g_strdup(offer->selector),
                                 g_steal_pointer(&offers)};
    } else {
        return true;
    }
    int64_t slots = matching_slots(all, placement->selector);
    placement->lane = (Lane){namespace, "job", placement->selector, "", owner, &placement->need, testable, slots};
    return true;
}

/* Sets `*listing`, unless the caller has just found all of the tree in the store. */
static bool check_inputs(const Storage *storage, const char *namespace, const json_t *request, bool tree_is_whole,
                         GPtrArray **listing, GError **error)
{
    Digest root;
    if (!tree_is_whole && json_digest(request, "tree", &root, error))
        *listing = storage_list_tree(storage, namespace, &root, error);
    g_autoptr(GPtrArray) histories = text_list_of(WORDS(json_text(request, "history")));
    return (tree_is_whole || *listing) && storage_require(storage, namespace, histories, error);
}

/* An action that two keys want goes with the one that has less waiting, so that asking second costs no place. */
static bool should_move(Db *db, const Action *action, const Lane *lane, bool *should, GError **error)
{
    *should = false;
    if (g_strcmp0(action->state, "queued") != 0 || g_str_equal(action->owner, lane->owner))
        return true;
    g_autofree char *id = lanes_open(db, lane, error);
    g_autoptr(Lane) ours = id ? lanes_get(db, id, error) : NULL;
    g_autoptr(Lane) theirs = ours ? lanes_get(db, action->lane_id, error) : NULL;
    *should = theirs && ours->queued + 1 < theirs->queued;
    return theirs;
}

/* The open action that would give the same, or one without an `id`. */
static Action *find_equal(Db *db, const NewAction *action, const GPtrArray *offers, GError **error)
{
    g_autoptr(GPtrArray) open = action->no_cache ? shape_list_new() : actions_find_open(db, action, error);
    list_each (Action, other, open)
        if (!other->dated &&
            (g_str_equal(other->state, "queued") || matching_has_fingerprint(offers, other->fingerprint)))
            return shape_ref(other);
    return open ? shape_new(&action_shape) : NULL;
}

typedef struct {
    const NewAction *action;
    const GPtrArray *offers;
    const Job *job; /* or NULL */
    bool is_alone;  /* no other transaction runs */
    void *stored;   /* the Job, or else the Action; NULL if it has to be alone for that */
} Submission;

static bool write_submission(Db *db, void *context, GError **error)
{
    Submission *submission = context;
    const NewAction *wanted = submission->action;
    g_autoptr(Action) equal = find_equal(db, wanted, submission->offers, error);
    bool moves;
    if (!equal || !should_move(db, equal, &wanted->lane, &moves, error))
        return false;
    /* A worker's transaction could start or end that action meanwhile. */
    if (equal->id && (submission->job || moves) && !submission->is_alone)
        return true;
    if (moves && !actions_move(db, equal, &wanted->lane, error))
        return false;
    g_autoptr(Action) action = equal->id ? shape_ref(equal) : actions_add(db, wanted, error);
    submission->stored =
        action && submission->job ? jobs_add(db, submission->job, action, false, error) : shape_ref(action);
    return submission->stored;
}

static void *submit(Db *db, Submission *submission, GError **error)
{
    const NewAction *action = submission->action;
    g_autofree char *toolchain = g_strjoin(" ", action->lane.namespace, action->lane.selector, NULL);
    bool written = db_write_together(db, QUEUE_OF(toolchain), write_submission, submission, error);
    submission->is_alone = true;
    if (!written || (!submission->stored && !db_write_together(db, ANY_DOMAIN, write_submission, submission, error)))
        g_clear_pointer(&submission->stored, shape_unref);
    return submission->stored;
}

static bool write_lending(Db *db, void *parent, GError **error)
{
    return actions_lend(db, parent, error);
}

Action *scheduler_submit_unit(Db *db, const NewAction *unit, const GPtrArray *offers, GError **error)
{
    const Action *parent = unit->parent;
    if (unit->lane.need->is_pass && !parent->lent &&
        !db_write_lightly(db, QUEUE_OF(parent->worker_id), write_lending, (Action *)parent, error))
        return NULL;
    return submit(db, &(Submission){unit, offers}, error);
}

static bool look_for_result(const Queue *queue, const NewJob *wish, Search *search, GError **error)
{
    if (!wish->no_cache && (!reuse_find_equal(queue, search, error) || search->hit))
        return search->hit;
    g_autoptr(GPtrArray) listing = NULL;
    if (!check_inputs(queue->storage, wish->job->namespace, wish->request, wish->tree_is_whole && !search->outdated,
                      &listing, error))
        return false;
    /* Checking a large tree takes long enough for an equal job to finish. */
    return wish->no_cache || ((search->outdated || reuse_find_equal(queue, search, error)) &&
                              (search->hit || reuse_find_similar(queue, search, &listing, error)));
}

Job *scheduler_submit_job(const Queue *queue, const NewJob *wish, GError **error)
{
    const Job *job = wish->job;
    const json_t *request = wish->request;
    g_autoptr(Need) need = matching_need(request, error);
    g_auto(Placement) placement = {0};
    g_autoptr(GError) refusal = NULL;
    if (!need || !place(queue, job->namespace, job->public_key, need, &placement, &refusal, error) ||
        (refusal && !fail_with(error, &refusal)))
        return NULL;
    NewAction action = {placement.lane, request, json_canonical_digest(request), wish->no_cache};
    g_auto(Search) search = {&action.request_key,
                             {job->namespace, request, .may_wait = true, wish->watch},
                             placement.offers,
                             placement.lane.testable};
    if (!look_for_result(queue, wish, &search, error))
        return NULL;
    if (search.hit)
        return jobs_add(queue->db, job, search.hit, true, error);

    g_autoptr(json_t) order = json_copy((json_t *)request);
    json_object_set(order, "earlier", search.earlier);
    action.request = order;
    g_autoptr(Job) stored = submit(queue->db, &(Submission){&action, placement.offers, job}, error);
    /* Those results' fetches hold now, and may not for a job that comes later. */
    if (stored && search.has_fetched && !actions_date(queue->db, &(Action){stored->action_id}, error))
        return NULL;
    return g_steal_pointer(&stored);
}

static bool place_action(const Queue *queue, const Action *known, const Placement *placement, const GError *refusal,
                         GError **error)
{
    Db *db = queue->db;
    g_autoptr(Action) body = actions_get_request(db, known->id, error);
    /* This thread also ends lapsed leases, so it waits for no other server. */
    g_auto(Search) search = {&known->request_key,
                             {known->namespace, body ? body->request : NULL},
                             placement->offers,
                             placement->lane.testable};
    if (!body || (!refusal && !known->no_cache && !reuse_find_equal(queue, &search, error)))
        return false;
    const Action *hit = search.hit;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    g_autoptr(Action) action = transaction ? actions_get(db, known->id, error) : NULL;
    /* It may have been cancelled meanwhile, or placed by another daemon. */
    if (!action || g_strcmp0(action->state, "queued") != 0 || !g_str_equal(action->lane_id, known->lane_id))
        return action;
    bool done = refusal ? actions_finish(db, action, "error", refusal->message, NULL, error)
                : hit   ? actions_answer_with(db, action, hit->id, error)
                        : actions_move(db, action, &placement->lane, error);
    return done && db_commit(transaction, error);
}

bool scheduler_place(const Queue *queue, const Lane *lane, GError **error)
{
    g_auto(Placement) placement = {0};
    g_autoptr(GError) refusal = NULL;
    if (!place(queue, lane->namespace, lane->owner, lane->need, &placement, &refusal, error))
        return false;
    if (!refusal && !placement.offers)
        return true;
    g_autoptr(GPtrArray) actions = actions_queued_in(queue->db, lane->id, INT64_MAX, PLACED_AT_ONCE, error);
    list_each (Action, action, actions)
        if (!place_action(queue, action, &placement, refusal, error))
            return false;
    return actions;
}

static bool keep(Db *db, const Action *action, const Result *result, GError **error)
{
    bool is_job = g_str_equal(action->kind, "job");
    if (!is_job && !result->keep)
        return true;
    Cost cost = {g_get_real_time() - action->started_at, result->peak_memory};
    if (!is_job)
        return units_keep(db, action, result, error) && costs_note(db, action, &cost, error);
    g_autofree char *fingerprint = toolchain_fingerprint(result->toolchain);
    Digest family = reuse_family_of(action->request);
    return results_keep(db, action, fingerprint, &family, error);
}

/* The worker has found that an earlier result holds on it. That stays so for as long as it keeps its stamp. */
static bool finish_with_earlier(Db *db, const Action *action, const Result *result, GError **error)
{
    g_autofree char *fingerprint = toolchain_fingerprint(result->toolchain);
    bool was_offered = false, is_kept = false;
    json_each (earlier, json_object_get(action->request, "earlier"))
        was_offered |= g_strcmp0(json_text(earlier, "action"), result->reused) == 0;
    if (was_offered &&
        !results_share(db, action->namespace, &action->request_key, fingerprint, result->reused, true, &is_kept, error))
        return false;
    if (is_kept)
        return actions_answer_with(db, action, result->reused, error);
    return actions_forget_earlier(db, action, error) &&
           scheduler_retry(db, action, "the result that it would have reused is gone", !was_offered, error);
}

/* It was stopped on its way up, so it is expected to take more than it had. That costs no attempt. Where it had the
 * worker to itself, only a larger one can help. */
static bool finish_crowded(Db *db, const Action *action, const Report *report, GError **error)
{
    g_autoptr(Worker) worker = workers_get(db, action->worker_id, NULL, error);
    int64_t most = 0;
    if (!worker || !room_of_largest(db, action->namespace, action->selector, &most, error))
        return false;
    bool was_alone = json_flag(report->whole, "alone");
    if (was_alone && most <= worker->memory)
        return actions_finish(db, action, "failed", report->message, NULL, error);
    int64_t peak = CLAMP(json_int(report->whole, "peak_memory"), 0, worker->memory);
    int64_t expected = MAX(was_alone ? worker->memory + 1 : peak / 2 * 3, action->expected_memory);
    return actions_expect_memory(db, action, expected, error) &&
           scheduler_retry(db, action, "memory ran short", false, error);
}

bool scheduler_finish(Db *db, const Action *action, const Report *report, GError **error)
{
    if (g_str_equal(report->state, "crowded"))
        return finish_crowded(db, action, report, error);
    if (g_str_equal(report->state, "error"))
        return scheduler_retry(db, action, report->message ? report->message : "the worker failed", true, error);
    if (report->result && report->result->reused)
        return finish_with_earlier(db, action, report->result, error);
    bool purged = false;
    if (report->result && !purges_touch(db, action, report->result, &purged, error))
        return false;
    if (purged)
        return scheduler_retry(db, action, "a compile that it used may have been purged", false, error);
    return actions_finish(db, action, report->state, report->message, report->whole, error) &&
           (!report->result || keep(db, action, report->result, error));
}

bool scheduler_retry(Db *db, const Action *action, const char *reason, bool counted, GError **error)
{
    const char *id = action->id, *worker = action->worker_name;
    g_message("action %s on worker %s: %s", id, worker, reason);
    if (counted && action->attempts >= MAX_ATTEMPTS) {
        g_autofree char *message = g_strdup_printf("the farm gave up after %d attempts; in the last, on worker %s, %s",
                                                   MAX_ATTEMPTS, worker, reason);
        return actions_finish(db, action, "error", message, NULL, error);
    }
    g_autofree char *note = g_strdup_printf("\naccelfarm: on worker %s, %s; starting again\n", worker, reason);
    return logs_append(db, id, note, strlen(note), error) && actions_requeue(db, action, counted, error);
}

bool scheduler_release_worker(Db *db, const char *worker, const char *reason, bool counted, GError **error)
{
    g_autoptr(GPtrArray) actions = actions_running_on(db, worker, error);
    list_each (Action, action, actions)
        if (!scheduler_retry(db, action, reason, counted, error))
            return false;
    return actions;
}

bool scheduler_cancel_job(Db *db, const Job *job, const char *reason, GError **error)
{
    bool last;
    if (!jobs_cancel(db, job, reason, &last, error))
        return false;
    if (!last)
        return true;
    g_autoptr(Action) action = actions_get(db, job->action_id, error);
    return action && actions_finish(db, action, "cancelled", reason, NULL, error);
}
