/* The part of the scheduler that the clock drives. It reads lanes and what is overdue, and never the whole queue. */
#include "server/db/units.h"
#include "server/queue/matching.h"
#include "server/queue/scheduler.h"

#define UNSERVED_MINUTES 15
#define ENDED_AT_ONCE 500
/* A launcher asks about its unit every 3 s at least, and submits it again if it was cancelled. */
#define UNWATCHED_UNIT_TIME (8 * G_TIME_SPAN_SECOND)
/* An empty lane stays this long, so that a key which pauses keeps its place in the turns. */
#define EMPTY_LANE_TIME (10 * G_TIME_SPAN_SECOND)
#define REMINDER_SECONDS 3

static bool end_unserved(Db *db, const Lane *lane, int64_t since, GError **error)
{
    g_autoptr(GPtrArray) actions = actions_queued_in(db, lane->id, since, ENDED_AT_ONCE, error);
    g_autofree char *message = g_strdup_printf("no worker has offered %s%s for %d minutes", lane->selector,
                                               lane->need->memory ? " with enough memory" : "", UNSERVED_MINUTES);
    list_each (Action, action, actions)
        if (!actions_finish(db, action, "error", message, NULL, error))
            return false;
    return actions;
}

/* A hold ends when there is nothing left to make room for, or its worker has gone quiet. */
static bool review_hold(Db *db, const Lane *lane, bool changed, int64_t now, GError **error)
{
    if (!lane->held_by)
        return true;
    g_autoptr(Worker) holder = workers_get(db, lane->held_by, NULL, NULL);
    return (!changed && lane->queued > 0 && holder && holder->seen_at > now - WORKER_QUIET) ||
           lanes_hold(db, lane, NULL, error);
}

/* Borrows from `known`, so that the lanes of many keys share one look at the workers. */
static const GPtrArray *offers_for(Db *db, const Lane *lane, GHashTable *known, int64_t now, GError **error)
{
    const char *namespace = lane->namespace, *selector = lane->selector;
    g_autofree char *name = g_strjoin(" ", namespace, selector, NULL);
    GPtrArray *offers = g_hash_table_lookup(known, name);
    if (!offers && (offers = workers_distinct_offers(db, namespace, selector, now, error)))
        g_hash_table_insert(known, g_steal_pointer(&name), offers);
    return offers;
}

/* Brings a lane with queued actions up to date with the workers that have come and gone. */
static bool review_offers(Db *db, const Lane *lane, GHashTable *known, int64_t now, GError **error)
{
    const GPtrArray *offers = offers_for(db, lane, known, now, error);
    bool offered = false, testable = false, for_jobs = g_str_equal(lane->kind, "job");
    list_each (Offer, offer, offers) {
        bool fits = matching_fits(offer, lane) && !(for_jobs && offer->draining);
        offered |= fits;
        testable |= fits && matching_can_test(offer, lane->need);
    }
    int64_t slots = matching_slots(offers, lane->selector), known_since = lane->lacking_since;
    int64_t since = offered ? 0 : known_since ? known_since : now;
    bool changed = testable != lane->testable;
    if (!offers || !review_hold(db, lane, changed, now, error) ||
        ((changed || slots != lane->slots || since != known_since) &&
         !lanes_note_offers(db, lane->id, testable, slots, since, error)))
        return false;

    /* The reminder covers news that was lost with a transaction, and units that a draining worker came to wait for. */
    if (changed || (now / G_USEC_PER_SEC % REMINDER_SECONDS == 0 && lane->served_at < now - G_USEC_PER_SEC))
        lanes_announce(db, lane->namespace, lane->kind, lane->selector);
    int64_t limit = now - UNSERVED_MINUTES * G_TIME_SPAN_MINUTE;
    return offered || since > limit || end_unserved(db, lane, limit, error);
}

static bool sweep_lane(Db *db, const Lane *lane, GHashTable *known, int64_t now, GError **error)
{
    if (lane->queued > 0)
        return review_offers(db, lane, known, now, error);
    bool unused = lane->running == 0 && lane->served_at < now - EMPTY_LANE_TIME;
    return review_hold(db, lane, false, now, error) && (!unused || lanes_remove(db, lane->id, error));
}

static bool sweep_units(Db *db, int64_t now, GError **error)
{
    g_autoptr(GPtrArray) units = units_abandoned(db, now - UNWATCHED_UNIT_TIME, error);
    list_each (Action, unit, units)
        if (!actions_finish(db, unit, "cancelled", "nobody was waiting for it", NULL, error))
            return false;
    return units && units_forget(db, now - 10 * G_TIME_SPAN_MINUTE, error);
}

/* Gives the lanes as it found them. */
static GPtrArray *sweep(Db *db, int64_t now, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(db, error);
    g_autoptr(GPtrArray) jobs = transaction ? jobs_abandoned(db, now, error) : NULL;
    list_each (Job, job, jobs)
        if (!scheduler_cancel_job(db, job, "the client that was waiting for it went away", error))
            return NULL;
    g_autoptr(GPtrArray) actions = jobs ? actions_overdue(db, now, error) : NULL;
    list_each (Action, action, actions)
        if (!scheduler_retry(db, action, "the worker stopped answering", true, error))
            return NULL;
    g_autoptr(GPtrArray) lanes = actions && sweep_units(db, now, error) ? lanes_list(db, error) : NULL;
    g_autoptr(GHashTable) known =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    list_each (Lane, lane, lanes)
        if (!sweep_lane(db, lane, known, now, error))
            return NULL;
    return lanes && workers_forget(db, now - G_TIME_SPAN_HOUR, error) && db_commit(transaction, error)
               ? g_steal_pointer(&lanes)
               : NULL;
}

bool scheduler_sweep(const Queue *queue, int64_t now, GError **error)
{
    g_autoptr(GPtrArray) lanes = sweep(queue->db, now, error);
    list_each (Lane, lane, lanes)
        if (lane->queued > 0 && lane->need->target && !scheduler_place(queue, lane, error))
            return false;
    return lanes;
}

bool scheduler_resume(Db *db, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && actions_forgive(db, error) && jobs_forgive(db, error) && db_commit(transaction, error);
}
