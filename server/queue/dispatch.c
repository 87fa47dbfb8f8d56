#include "server/queue/dispatch.h"

#include "server/queue/matching.h"
#include "server/queue/room.h"

/* A holder that looks free may take no work, as with a full disk. */
#define HOLDER_PATIENCE (5 * G_TIME_SPAN_SECOND)

void dispatch_clear(Dispatch *dispatch)
{
    g_clear_error(&dispatch->refusal);
    g_clear_pointer(&dispatch->grant, shape_unref);
    g_clear_pointer(&dispatch->topics, g_ptr_array_unref);
    g_clear_pointer(&dispatch->left, g_ptr_array_unref);
}

static bool can_serve(const Worker *worker, const Lane *lane)
{
    return lane->queued > 0 && g_str_has_prefix(lane->fingerprint, lane->wanted) &&
           (worker->memory == 0 || lane->need->memory <= worker->memory) &&
           (!lane->testable || matching_has_hardware(lane->runs, lane->need));
}

/* What one key has had, in all its lanes. */
typedef struct {
    int64_t running, served_at;
} Usage;

typedef struct {
    Lane *lane;
    bool held_here;
    Usage owner;
} Candidate;

static int compare_candidates(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    const int64_t gaps[] = {b->lane->need->is_pass - a->lane->need->is_pass, b->held_here - a->held_here,
                            a->owner.running - b->owner.running, a->owner.served_at - b->owner.served_at,
                            a->lane->served_at - b->lane->served_at};
    for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++)
        if (gaps[i] != 0)
            return gaps[i] < 0 ? -1 : 1;
    return 0;
}

/* Passes go first, so that compiles which wait for theirs do not pile up. Then comes the key with the least running; of
 * equals, the one that has waited longest. A key's lanes take turns. */
static GArray *rank_lanes(const Worker *worker, const GPtrArray *lanes)
{
    g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    list_each (Lane, lane, lanes) {
        if (!lane->id)
            continue;
        Usage *usage = g_hash_table_lookup(owners, lane->owner);
        if (!usage)
            g_hash_table_insert(owners, (char *)lane->owner, usage = g_new0(Usage, 1));
        *usage = (Usage){usage->running + lane->running, MAX(usage->served_at, lane->served_at)};
    }
    GArray *candidates = g_array_new(false, false, sizeof(Candidate));
    list_each (Lane, lane, lanes) {
        if (!can_serve(worker, lane))
            continue;
        const Usage *usage = g_hash_table_lookup(owners, lane->owner);
        g_array_append_vals(candidates, &(Candidate){lane, g_strcmp0(lane->held_by, worker->id) == 0, *usage}, 1);
    }
    g_array_sort(candidates, compare_candidates);
    return candidates;
}

static bool lease_from(Db *db, Dispatch *dispatch, const Worker *worker, Lane *lane, bool *is_too_large, GError **error)
{
    g_autoptr(Action) action = room_choose(db, worker, lane, is_too_large, error);
    if (!action || !action->id || !actions_lease(db, worker, lane, action, error))
        return action && !action->id;
    lane->queued--;
    dispatch->farm_slots = lane->slots;
    dispatch->grant = g_steal_pointer(&action);
    return true;
}

/* Unpacking an environment takes longer than most work in it, so that goes to a free worker that holds it. */
static bool is_for_a_holder(Db *db, const Worker *worker, const char *kind, const Lane *lane, bool *is, GError **error)
{
    const Need *need = lane->need;
    *is = false;
    if (!need->environment || lane->testable || worker->draining || text_is_among(need->environment, lane->runs))
        return true;
    g_autoptr(json_t) holders = workers_holding(db, worker->namespace, need->environment, kind, error);
    bool is_free = false;
    json_each (holder, holders)
        is_free |= json_int(holder, "free") > 0 && !json_int(holder, "draining") &&
                   (json_int(holder, "memory") == 0 || json_int(holder, "memory") >= need->memory);
    if (!is_free)
        return holders;
    g_autoptr(GPtrArray) overdue = actions_queued_in(db, lane->id, g_get_real_time() - HOLDER_PATIENCE, 1, error);
    *is = overdue && overdue->len == 0;
    return overdue;
}

/* Where the first in line does not fit, one worker starts nothing else until it does, and the others pass it by.
 * So a large action neither starves nor idles the whole farm. */
static bool lease_best(Db *db, Dispatch *dispatch, const Worker *worker, const GPtrArray *lanes, GError **error)
{
    g_autoptr(GArray) candidates = rank_lanes(worker, lanes);
    for (unsigned i = 0; i < candidates->len; i++) {
        const Candidate *candidate = &g_array_index(candidates, Candidate, i);
        bool is_anothers;
        if (!is_for_a_holder(db, worker, dispatch->kind, candidate->lane, &is_anothers, error))
            return false;
        if (is_anothers)
            continue;
        bool is_too_large;
        if (!lease_from(db, dispatch, worker, candidate->lane, &is_too_large, error))
            return false;
        if (dispatch->grant || (is_too_large && candidate->held_here))
            return true;
        if (is_too_large && !candidate->lane->held_by && !worker->draining)
            return lanes_hold(db, candidate->lane, dispatch->worker, error);
    }
    return true;
}

static void list_topics(Dispatch *dispatch, const Worker *worker, const GPtrArray *lanes)
{
    /* Where one slot finds nothing that fits, the worker's others would not either. */
    g_autofree char *room = lanes_room_topic(worker->id, dispatch->kind);
    text_list_add_once(dispatch->topics, room);
    if (dispatch->grant || dispatch->silent)
        text_list_add_once(dispatch->left, room);
    list_each (Lane, lane, lanes) {
        g_autofree char *topic = lanes_topic(worker->namespace, dispatch->kind, lane->selector);
        text_list_add_once(dispatch->topics, topic);
        if (lane->queued > 0)
            text_list_add_once(dispatch->left, topic);
    }
}

bool dispatch_run(Db *db, Dispatch *dispatch, GError **error)
{
    dispatch->topics = text_list_new();
    dispatch->left = text_list_new();
    text_list_add_once(dispatch->topics, dispatch->worker);
    g_autoptr(Worker) worker = workers_get(db, dispatch->worker, dispatch->kind, &dispatch->refusal);
    if (!worker)
        return error_is(dispatch->refusal, FARM_ERROR_GONE) || fail_with(error, &dispatch->refusal);
    int64_t seen_at = worker->seen_at;
    if (dispatch->asked_at > seen_at + WORKER_QUIET / 2 &&
        !workers_touch(db, dispatch->worker, dispatch->asked_at, error))
        return false;
    /* The polls of a frozen or cut-off worker stay open, and would use up an action's attempts one by one. */
    dispatch->silent = MAX(seen_at, dispatch->asked_at) < g_get_real_time() - WORKER_QUIET;
    g_autoptr(GPtrArray) lanes = lanes_for_worker(db, worker, dispatch->kind, error);
    if (!lanes || (!dispatch->silent && !lease_best(db, dispatch, worker, lanes, error)))
        return false;
    list_topics(dispatch, worker, lanes);
    return true;
}
