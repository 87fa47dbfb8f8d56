/* The part of the scheduler that the clock drives. It reads lanes and what is overdue, and never the whole queue. */
#include "server/db/units.h"
#include "server/db/workers.h"
#include "server/queue/matching.h"
#include "server/queue/scheduler.h"

#define UNSERVED_MINUTES 15
#define ENDED_AT_ONCE 500
/* A launcher asks about its unit every 2 s, and submits it again if it was cancelled. */
#define UNWATCHED_UNIT_TIME (6 * G_TIME_SPAN_SECOND)
/* An empty lane stays this long, so that a key which pauses keeps its place in the turns. */
#define EMPTY_LANE_TIME (10 * G_TIME_SPAN_SECOND)
#define REMINDER_SECONDS 3

static bool end_unserved(Db *db, const json_t *lane, int64_t since, GError **error)
{
    g_autoptr(json_t) actions = actions_queued_in(db, json_text(lane, "id"), since, ENDED_AT_ONCE, error);
    g_autofree char *message = g_strdup_printf(
        "no worker has offered %s%s for %d minutes", json_text(lane, "selector"),
        json_int(json_object_get(lane, "need"), "memory") ? " with enough memory" : "", UNSERVED_MINUTES);
    json_each (action, actions)
        if (!actions_finish(db, action, "error", message, NULL, error))
            return false;
    return actions;
}

/* A hold ends when there is nothing left to make room for, or its worker has gone quiet. */
static bool review_hold(Db *db, const json_t *lane, bool changed, int64_t now, GError **error)
{
    if (!json_text(lane, "held_by"))
        return true;
    g_autoptr(json_t) holder = workers_get(db, json_text(lane, "held_by"), NULL, NULL);
    return (!changed && json_int(lane, "queued") > 0 && json_int(holder, "seen_at") > now - WORKER_QUIET) ||
           lanes_hold(db, lane, NULL, error);
}

/* Borrows from `known`, so that the lanes of many keys share one look at the workers. */
static const json_t *offers_for(Db *db, const json_t *lane, json_t *known, int64_t now, GError **error)
{
    const char *namespace = json_text(lane, "namespace"), *selector = json_text(lane, "selector");
    g_autofree char *name = g_strjoin(" ", namespace, selector, NULL);
    if (!json_object_get(known, name))
        json_object_set_new(known, name, workers_distinct_offers(db, namespace, selector, now, error));
    return json_object_get(known, name);
}

/* Brings a lane with queued actions up to date with the workers that have come and gone. */
static bool review_offers(Db *db, const json_t *lane, json_t *known, int64_t now, GError **error)
{
    const json_t *offers = offers_for(db, lane, known, now, error);
    bool offered = false, testable = false, for_jobs = g_str_equal(json_text(lane, "kind"), "job");
    json_each (offer, offers) {
        bool fits = matching_fits(offer, lane) && !(for_jobs && json_int(offer, "draining"));
        offered |= fits;
        testable |= fits && matching_can_test(offer, json_object_get(lane, "need"));
    }
    int64_t slots = matching_slots(offers, json_text(lane, "selector")), known_since = json_int(lane, "lacking_since");
    int64_t since = offered ? 0 : known_since ? known_since : now;
    bool changed = testable != (json_int(lane, "testable") != 0);
    if (!offers || !review_hold(db, lane, changed, now, error) ||
        ((changed || slots != json_int(lane, "slots") || since != known_since) &&
         !lanes_note_offers(db, json_text(lane, "id"), testable, slots, since, error)))
        return false;

    /* The reminder covers news that was lost with a transaction, and units that a draining worker came to wait for. */
    if (changed || (now / G_USEC_PER_SEC % REMINDER_SECONDS == 0 && json_int(lane, "served_at") < now - G_USEC_PER_SEC))
        lanes_announce(db, lane);
    int64_t limit = now - UNSERVED_MINUTES * G_TIME_SPAN_MINUTE;
    return offered || since > limit || end_unserved(db, lane, limit, error);
}

static bool sweep_lane(Db *db, const json_t *lane, json_t *known, int64_t now, GError **error)
{
    if (json_int(lane, "queued") > 0)
        return review_offers(db, lane, known, now, error);
    bool unused = json_int(lane, "running") == 0 && json_int(lane, "served_at") < now - EMPTY_LANE_TIME;
    return review_hold(db, lane, false, now, error) && (!unused || lanes_remove(db, json_text(lane, "id"), error));
}

static bool sweep_units(Db *db, int64_t now, GError **error)
{
    g_autoptr(json_t) units = units_abandoned(db, now - UNWATCHED_UNIT_TIME, error);
    json_each (unit, units)
        if (!actions_finish(db, unit, "cancelled", "nobody was waiting for it", NULL, error))
            return false;
    return units && units_forget(db, now - 10 * G_TIME_SPAN_MINUTE, error);
}

/* Gives the lanes as it found them. */
static json_t *sweep(const Farm *farm, int64_t now, GError **error)
{
    Db *db = farm->db;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    g_autoptr(json_t) jobs = transaction ? jobs_abandoned(db, now, error) : NULL;
    json_each (job, jobs)
        if (!scheduler_cancel_job(farm, job, "the client that was waiting for it went away", error))
            return NULL;
    g_autoptr(json_t) actions = jobs ? actions_overdue(db, now, error) : NULL;
    json_each (action, actions)
        if (!scheduler_retry(farm, action, "the worker stopped answering", true, error))
            return NULL;
    g_autoptr(json_t) lanes = actions && sweep_units(db, now, error) ? lanes_list(db, error) : NULL;
    g_autoptr(json_t) known = json_object();
    json_each (lane, lanes)
        if (!sweep_lane(db, lane, known, now, error))
            return NULL;
    return lanes && workers_forget(db, now - G_TIME_SPAN_HOUR, error) && db_commit(transaction, error)
               ? g_steal_pointer(&lanes)
               : NULL;
}

bool scheduler_sweep(const Farm *farm, int64_t now, GError **error)
{
    g_autoptr(json_t) lanes = sweep(farm, now, error);
    json_each (lane, lanes)
        if (json_int(lane, "queued") > 0 && scheduler_is_unplaced(lane) && !scheduler_place(farm, lane, error))
            return false;
    return lanes;
}

bool scheduler_resume(const Farm *farm, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(farm->db, error);
    return transaction && actions_forgive(farm->db, error) && jobs_forgive(farm->db, error) &&
           db_commit(transaction, error);
}
