#include "server/queue/dispatch.h"

#include "common/project/toolchain.h"
#include "server/db/actions.h"
#include "server/db/workers.h"

void dispatch_clear(Dispatch *dispatch)
{
    g_clear_error(&dispatch->refusal);
    g_clear_pointer(&dispatch->grant, json_decref);
    g_clear_pointer(&dispatch->topics, g_ptr_array_unref);
    g_clear_pointer(&dispatch->left, g_ptr_array_unref);
}

static int64_t memory_of(const json_t *lane)
{
    return json_int(json_object_get(lane, "need"), "memory");
}

static bool can_serve(const json_t *worker, const json_t *lane)
{
    return json_int(lane, "queued") > 0 &&
           g_str_has_prefix(json_text(lane, "fingerprint"), json_text(lane, "wanted")) &&
           (json_int(worker, "memory") == 0 || memory_of(lane) <= json_int(worker, "memory")) &&
           (!json_int(lane, "testable") ||
            toolchain_can_test(lane, json_object_get(json_object_get(lane, "need"), "test")));
}

/* Jobs have one half of the memory and units the other, so that a job never waits for room that it holds itself.
 * An action that names no memory counts as one slot's part of that half. One that needs more than the half runs alone.
 */
static bool has_room(const json_t *worker, int64_t memory)
{
    int64_t half = json_int(worker, "memory") / 2, part = half / MAX(json_int(worker, "slots"), 1);
    int64_t asked = json_int(worker, "asked"), plain = json_int(worker, "plain");
    if (half == 0 || (asked == 0 && (memory == 0 || plain == 0)))
        return true;
    return asked + plain * part + (memory ? memory : part) <= half;
}

typedef struct {
    json_t *lane;
    /* The lowest goes first. */
    int64_t not_held_here, owner_running, owner_served_at, served_at;
} Candidate;

static int compare_candidates(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    const int64_t gaps[] = {a->not_held_here - b->not_held_here, a->owner_running - b->owner_running,
                            a->owner_served_at - b->owner_served_at, a->served_at - b->served_at};
    for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++)
        if (gaps[i] != 0)
            return gaps[i] < 0 ? -1 : 1;
    return 0;
}

/* The key with the least running goes first; of equals, the one that has waited longest. A key's lanes take turns. */
static GArray *rank_lanes(const json_t *worker, const json_t *lanes)
{
    g_autoptr(json_t) running = json_object();
    g_autoptr(json_t) served = json_object();
    json_each (lane, lanes) {
        const char *owner = json_text_or(lane, "owner", "");
        json_object_set_new(running, owner, json_integer(json_int(running, owner) + json_int(lane, "running")));
        json_object_set_new(served, owner, json_integer(MAX(json_int(served, owner), json_int(lane, "served_at"))));
    }
    GArray *candidates = g_array_new(false, false, sizeof(Candidate));
    json_each (lane, lanes) {
        if (!can_serve(worker, lane))
            continue;
        const char *owner = json_text(lane, "owner");
        Candidate candidate = {lane, g_strcmp0(json_text(lane, "held_by"), json_text(worker, "id")) != 0,
                               json_int(running, owner), json_int(served, owner), json_int(lane, "served_at")};
        g_array_append_val(candidates, candidate);
    }
    g_array_sort(candidates, compare_candidates);
    return candidates;
}

static bool lease_from(Db *db, Dispatch *dispatch, const json_t *worker, json_t *lane, GError **error)
{
    g_autoptr(json_t) action = actions_lease(db, worker, lane, error);
    if (!json_is_object(action))
        return action;
    json_object_set_new(lane, "queued", json_integer(json_int(lane, "queued") - 1));
    json_object_set(action, "toolchain", json_object_get(lane, "selector"));
    json_object_set(action, "farm_slots", json_object_get(lane, "slots"));
    dispatch->grant = g_steal_pointer(&action);
    return true;
}

/* Where the first in line does not fit, one worker starts nothing else until it does, and the others pass it by.
 * So a large action neither starves nor idles the whole farm. */
static bool lease_best(Db *db, Dispatch *dispatch, const json_t *worker, const json_t *lanes, GError **error)
{
    g_autoptr(GArray) candidates = rank_lanes(worker, lanes);
    for (unsigned i = 0; i < candidates->len && !dispatch->grant; i++) {
        const Candidate *candidate = &g_array_index(candidates, Candidate, i);
        if (has_room(worker, memory_of(candidate->lane))) {
            if (!lease_from(db, dispatch, worker, candidate->lane, error))
                return false;
        } else if (!candidate->not_held_here) {
            return true;
        } else if (!json_text(candidate->lane, "held_by") && !json_int(worker, "draining")) {
            return lanes_hold(db, candidate->lane, dispatch->worker, error);
        }
    }
    return true;
}

static void list_topics(Dispatch *dispatch, const json_t *worker, const json_t *lanes)
{
    json_each (lane, lanes) {
        g_autofree char *topic =
            lanes_topic(json_text(worker, "namespace"), dispatch->kind, json_text(lane, "selector"));
        text_list_add_once(dispatch->topics, topic);
        if (json_int(lane, "queued") > 0)
            text_list_add_once(dispatch->left, topic);
    }
}

bool dispatch_run(Db *db, Dispatch *dispatch, GError **error)
{
    dispatch->topics = text_list_new();
    dispatch->left = text_list_new();
    text_list_add_once(dispatch->topics, dispatch->worker);
    g_autoptr(json_t) worker = workers_get(db, dispatch->worker, dispatch->kind, &dispatch->refusal);
    if (!worker)
        return error_is(dispatch->refusal, FARM_ERROR_GONE) || fail_with(error, &dispatch->refusal);
    int64_t seen_at = json_int(worker, "seen_at");
    if (dispatch->asked_at > seen_at + WORKER_QUIET / 2 &&
        !workers_touch(db, dispatch->worker, dispatch->asked_at, error))
        return false;
    /* The polls of a frozen or cut-off worker stay open, and would use up an action's attempts one by one. */
    dispatch->silent = MAX(seen_at, dispatch->asked_at) < g_get_real_time() - WORKER_QUIET;
    g_autoptr(json_t) lanes = lanes_for_worker(db, worker, dispatch->kind, error);
    if (!lanes || (!dispatch->silent && !lease_best(db, dispatch, worker, lanes, error)))
        return false;
    list_topics(dispatch, worker, lanes);
    return true;
}
