#include "server/queue/room.h"

/* How far down a lane to look for what fits beside the large ones. */
#define LOOK_AHEAD 64

/* Of what manifests ask for, jobs have one half of the memory and units the other, so that a job never waits for room
 * that it holds itself. An action that names no memory counts as one slot's part of that half. One that needs more than
 * the half runs alone. */
static bool has_what_is_asked(const Worker *worker, int64_t memory)
{
    int64_t half = worker->memory / 2, part = half / MAX(worker->slots, 1);
    int64_t asked = worker->asked, plain = worker->plain;
    if (half == 0 || (asked == 0 && (memory == 0 || plain == 0)))
        return true;
    return asked + plain * part + (memory ? memory : part) <= half;
}

/* A little below the point at which a worker stops a compile. */
static int64_t free_memory(const Worker *worker)
{
    return worker->memory / 100 * 88 - worker->expected;
}

/* One that has never run is taken to be like those that are running. */
static bool fits(const Worker *worker, const Action *action)
{
    return worker->memory == 0 || worker->peers == 0 ||
           (action->expected_memory ? action->expected_memory : worker->peers_expected / worker->peers) <=
               free_memory(worker);
}

bool room_of_largest(Db *db, const char *namespace, const char *selector, int64_t *most, GError **error)
{
    g_autoptr(GPtrArray) offers = workers_distinct_offers(db, namespace, selector, g_get_real_time(), error);
    *most = 0;
    list_each (Offer, offer, offers)
        *most = MAX(*most, offer->draining ? 0 : offer->memory);
    return offers;
}

/* What may pass `first` without holding it up: there is still room for that once the largest action has ended. */
static Action *choose_smaller(Db *db, const Worker *worker, const Lane *lane, int64_t first, GError **error)
{
    g_autoptr(GPtrArray) line = actions_first_in(db, worker, lane->id, LOOK_AHEAD, error);
    list_each (Action, action, line) {
        if (!fits(worker, action) || action->expected_memory > worker->memory ||
            (first > 0 && action->expected_memory + first > free_memory(worker) + worker->largest))
            continue;
        g_autoptr(Action) claimed = actions_claim(db, action->id, error);
        if (!claimed || claimed->id)
            return g_steal_pointer(&claimed);
    }
    return line ? shape_new(&action_shape) : NULL;
}

Action *room_choose(Db *db, const Worker *worker, const Lane *lane, bool *is_too_large, GError **error)
{
    *is_too_large = !has_what_is_asked(worker, lane->need->memory);
    g_autoptr(Action) first =
        *is_too_large ? shape_new(&action_shape) : actions_claim_first(db, worker, lane->id, error);
    if (!first || !first->id)
        return g_steal_pointer(&first);
    int64_t most = 0;
    if (worker->memory > 0 && first->expected_memory > worker->memory &&
        !room_of_largest(db, worker->namespace, lane->selector, &most, error))
        return NULL;
    if (most > worker->memory)
        return choose_smaller(db, worker, lane, 0, error);
    *is_too_large = !fits(worker, first);
    return *is_too_large ? choose_smaller(db, worker, lane, first->expected_memory, error) : shape_ref(first);
}
