#include "server/activity/activity.h"

#include "common/project/target.h"
#include "server/activity/charts.h"
#include "server/activity/meter.h"
#include "server/activity/timeline.h"

#include <stdatomic.h>
#include <string.h>

#define TIDY_EVERY (10 * G_TIME_SPAN_MINUTE)
#define COMPILE_SLOTS 16384

struct Activity {
    Db *db;
    Meter *meter;
    Charts *charts;
    Timeline *timeline;
    Totals *totals;
    int64_t tidied_at;
    atomic_uint missed[COMPILE_SLOTS]; /* hashes of the compiles that were submitted since their last lookup */
};

Activity *activity_new(Db *db)
{
    Activity *activity = g_new0(Activity, 1);
    activity->db = db;
    activity->meter = meter_new();
    activity->charts = charts_new();
    activity->timeline = timeline_new();
    activity->totals = totals_new();
    return activity;
}

void activity_free(Activity *activity)
{
    meter_free(activity->meter);
    charts_free(activity->charts);
    timeline_free(activity->timeline);
    totals_free(activity->totals);
    g_free(activity);
}

bool activity_tend(Activity *activity, int64_t now, GError **error)
{
    bool tidy = now - activity->tidied_at >= TIDY_EVERY;
    if (tidy)
        activity->tidied_at = now;
    /* Each must let go of what it has gathered, even while the database fails. */
    bool charted = charts_flush(activity->charts, activity->db, now, tidy, error);
    return timeline_flush(activity->timeline, activity->db, now, tidy, charted ? error : NULL) && charted;
}

/* `name` is a target, or a selector. */
static const char *target_label(const char *name)
{
    g_autofree char *start = g_strndup(name, strcspn(name, "/"));
    const TargetFacts *target = target_find(start);
    return target ? target->name : "other";
}

void activity_note_report(Activity *activity, const Action *action, const char *state, bool kept)
{
    const char *namespace = action->namespace, *target = target_label(action->selector);
    bool is_job = g_str_equal(action->kind, "job");
    const char *kind = is_job ? "job" : "unit";
    state = g_intern_string(state);
    /* The daemon that leased it may have another clock. */
    int64_t now = g_get_real_time(), started_at = action->started_at;
    int64_t wait = MAX(0, started_at - action->created_at), run = MAX(0, now - started_at);
    meter_add(activity->meter, namespace, &(Series){METRIC_ACTIONS, {target, kind, state}}, 1);
    if (g_str_equal(state, "error"))
        return;

    meter_add(activity->meter, namespace, &(Series){METRIC_WAIT, {target, kind}}, wait);
    meter_add(activity->meter, namespace, &(Series){METRIC_RUN, {target, kind}}, run);
    charts_add(activity->charts, namespace, is_job ? TALLY_JOB_WAITS : TALLY_UNIT_WAITS, 1);
    charts_add(activity->charts, namespace, is_job ? TALLY_JOB_WAIT_TIME : TALLY_UNIT_WAIT_TIME, wait);
    if (kept) {
        charts_add(activity->charts, namespace, TALLY_UNITS_KEPT, 1);
        charts_add(activity->charts, namespace, TALLY_UNITS_KEPT_TIME, run);
    }
    if (action->parent_id)
        timeline_add(activity->timeline, action, kept, now);
}

void activity_note_job(Activity *activity, const Job *job)
{
    const char *namespace = job->namespace, *target = target_label(job->target);
    bool cached = job->cached;
    meter_add(activity->meter, namespace, &(Series){METRIC_JOBS, {target, cached ? "true" : "false"}}, 1);
    charts_add(activity->charts, namespace, cached ? TALLY_JOB_HITS : TALLY_JOB_MISSES, 1);
    if (!cached)
        return;
    g_autoptr(Action) build = actions_get(activity->db, job->action_id, NULL);
    int64_t saved = build ? MAX(0, build->finished_at - build->started_at) : 0;
    meter_add(activity->meter, namespace, &(Series){METRIC_SAVED, {target}}, saved);
    charts_add(activity->charts, namespace, TALLY_JOB_TIME_SAVED, saved);
}

void activity_note_lookup(Activity *activity, const char *namespace)
{
    meter_add(activity->meter, namespace, &(Series){METRIC_UNIT_LOOKUPS}, 1);
    charts_add(activity->charts, namespace, TALLY_UNIT_LOOKUPS, 1);
}

void activity_note_compile(Activity *activity, const Key *key, const char *lineage, const char *place, bool submitted)
{
    if (!lineage || !place)
        return;
    unsigned hash = (g_str_hash(key->public_key) * 31 + g_str_hash(lineage)) * 31 + g_str_hash(place);
    atomic_uint *slot = &activity->missed[hash % COMPILE_SLOTS];
    if (!submitted) {
        atomic_compare_exchange_strong(slot, &hash, 0);
    } else if (atomic_exchange(slot, hash) != hash) {
        meter_add(activity->meter, key->namespace, &(Series){METRIC_UNIT_MISSES}, 1);
        charts_add(activity->charts, key->namespace, TALLY_UNIT_MISSES, 1);
    }
}

void activity_note_cache(Activity *activity, const char *namespace, const char *tool, bool hit)
{
    meter_add(activity->meter, namespace, &(Series){METRIC_CACHE_READS, {tool, hit ? "hit" : "miss"}}, 1);
    charts_add(activity->charts, namespace, hit ? TALLY_CACHE_HITS : TALLY_CACHE_MISSES, 1);
}

void activity_note_request(Activity *activity, const char *namespace, const char *method, const char *route,
                           unsigned status, int64_t time)
{
    meter_add(activity->meter, namespace, &(Series){METRIC_REQUESTS, {method, route}, status}, 1);
    if (time >= 0)
        meter_add(activity->meter, namespace, &(Series){METRIC_REQUEST_TIME, {method, route}}, time);
}

/* Prometheus misses a counter's first rise unless it has seen the counter at 0. */
static void add_zeroes(Meter *meter, const char *namespace)
{
    g_autoptr(GPtrArray) names = target_names();
    strv_each (name, names->pdata) {
        const char *target = target_label(name);
        meter_add(meter, namespace, &(Series){METRIC_SAVED, {target}}, 0);
        strv_each (cached, WORDS("true", "false"))
            meter_add(meter, namespace, &(Series){METRIC_JOBS, {target, cached}}, 0);
        strv_each (kind, WORDS("job", "unit"))
            strv_each (state, WORDS("succeeded", "failed", "error"))
                meter_add(meter, namespace, &(Series){METRIC_ACTIONS, {target, kind, state}}, 0);
    }
    strv_each (tool, WORDS("archive", "ccache", "sccache", "bazel", "gradle"))
        strv_each (result, WORDS("hit", "miss"))
            meter_add(meter, namespace, &(Series){METRIC_CACHE_READS, {tool, result}}, 0);
    meter_add(meter, namespace, &(Series){METRIC_UNIT_LOOKUPS}, 0);
    meter_add(meter, namespace, &(Series){METRIC_UNIT_MISSES}, 0);
}

void activity_write_counters(Activity *activity, const char *namespace, GString *text)
{
    add_zeroes(activity->meter, namespace);
    meter_write(activity->meter, namespace, text);
}

json_t *activity_sum(Activity *activity, Sum *sum, const char *counter, const char *namespace, GError **error)
{
    return totals_get(activity->totals, activity->db, sum, counter, namespace, error);
}
