#include "server/activity/activity.h"

#include "common/project/target.h"
#include "server/activity/charts.h"
#include "server/activity/meter.h"
#include "server/activity/timeline.h"
#include "server/db/actions.h"

#include <stdatomic.h>
#include <string.h>

#define TIDY_EVERY (10 * G_TIME_SPAN_MINUTE)
#define COMPILE_SLOTS 16384

struct Activity {
    Meter *meter;
    Charts *charts;
    Timeline *timeline;
    Totals *totals;
    int64_t tidied_at;
    atomic_uint missed[COMPILE_SLOTS]; /* hashes of the compiles that were submitted since their last lookup */
};

Activity *activity_new(void)
{
    Activity *activity = g_new0(Activity, 1);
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

bool activity_tend(const Farm *farm, int64_t now, GError **error)
{
    Activity *activity = farm->activity;
    bool tidy = now - activity->tidied_at >= TIDY_EVERY;
    if (tidy)
        activity->tidied_at = now;
    /* Each must let go of what it has gathered, even while the database fails. */
    bool charted = charts_flush(activity->charts, farm->db, now, tidy, error);
    return timeline_flush(activity->timeline, farm->db, now, tidy, charted ? error : NULL) && charted;
}

/* `name` is a target, or a selector. */
static const char *target_label(const char *name)
{
    g_autofree char *start = g_strndup(name, strcspn(name, "/"));
    const TargetFacts *target = target_find(start);
    return target ? target->name : "other";
}

void activity_note_report(const Farm *farm, const json_t *action, const json_t *report)
{
    Activity *activity = farm->activity;
    const char *namespace = json_text(action, "namespace"), *target = target_label(json_text(action, "selector"));
    bool is_job = g_str_equal(json_text(action, "kind"), "job");
    const char *kind = is_job ? "job" : "unit", *state = "error";
    strv_each (known, WORDS("succeeded", "failed"))
        if (g_str_equal(json_text(report, "state"), known))
            state = known;
    /* The daemon that leased it may have another clock. */
    int64_t now = g_get_real_time(), started_at = json_int(action, "started_at");
    int64_t wait = MAX(0, started_at - json_int(action, "created_at")), run = MAX(0, now - started_at);
    meter_add(activity->meter, namespace, &(Series){METRIC_ACTIONS, {target, kind, state}}, 1);
    if (g_str_equal(state, "error"))
        return;

    meter_add(activity->meter, namespace, &(Series){METRIC_WAIT, {target, kind}}, wait);
    meter_add(activity->meter, namespace, &(Series){METRIC_RUN, {target, kind}}, run);
    charts_add(activity->charts, namespace, is_job ? TALLY_JOB_WAITS : TALLY_UNIT_WAITS, 1);
    charts_add(activity->charts, namespace, is_job ? TALLY_JOB_WAIT_TIME : TALLY_UNIT_WAIT_TIME, wait);
    bool kept = !is_job && json_flag(json_object_get(report, "result"), "keep");
    if (kept) {
        charts_add(activity->charts, namespace, TALLY_UNITS_KEPT, 1);
        charts_add(activity->charts, namespace, TALLY_UNITS_KEPT_TIME, run);
    }
    if (json_text(action, "parent_id"))
        timeline_add(activity->timeline, action, kept, now);
}

void activity_note_job(const Farm *farm, const json_t *job)
{
    Activity *activity = farm->activity;
    const char *namespace = json_text(job, "namespace"), *target = target_label(json_text(job, "target"));
    bool cached = json_int(job, "cached");
    meter_add(activity->meter, namespace, &(Series){METRIC_JOBS, {target, cached ? "true" : "false"}}, 1);
    charts_add(activity->charts, namespace, cached ? TALLY_JOB_HITS : TALLY_JOB_MISSES, 1);
    if (!cached)
        return;
    g_autoptr(json_t) build = actions_get(farm->db, json_text(job, "action_id"), NULL);
    int64_t saved = MAX(0, json_int(build, "finished_at") - json_int(build, "started_at"));
    meter_add(activity->meter, namespace, &(Series){METRIC_SAVED, {target}}, saved);
    charts_add(activity->charts, namespace, TALLY_JOB_TIME_SAVED, saved);
}

/* Records that were found are no hit yet: only the launcher can tell whether one holds. */
void activity_note_lookup(const Farm *farm, const char *namespace, const json_t *parent G_GNUC_UNUSED,
                          const json_t *rows G_GNUC_UNUSED)
{
    meter_add(farm->activity->meter, namespace, &(Series){METRIC_UNIT_LOOKUPS}, 1);
    charts_add(farm->activity->charts, namespace, TALLY_UNIT_LOOKUPS, 1);
}

void activity_note_compile(const Farm *farm, const json_t *key, const char *lineage, const char *place, bool submitted)
{
    if (!lineage || !place)
        return;
    unsigned hash = (g_str_hash(json_text(key, "public_key")) * 31 + g_str_hash(lineage)) * 31 + g_str_hash(place);
    atomic_uint *slot = &farm->activity->missed[hash % COMPILE_SLOTS];
    if (!submitted) {
        atomic_compare_exchange_strong(slot, &hash, 0);
    } else if (atomic_exchange(slot, hash) != hash) {
        meter_add(farm->activity->meter, json_text(key, "namespace"), &(Series){METRIC_UNIT_MISSES}, 1);
        charts_add(farm->activity->charts, json_text(key, "namespace"), TALLY_UNIT_MISSES, 1);
    }
}

void activity_note_cache(const Farm *farm, const char *namespace, const char *tool, bool hit)
{
    meter_add(farm->activity->meter, namespace, &(Series){METRIC_CACHE_READS, {tool, hit ? "hit" : "miss"}}, 1);
    charts_add(farm->activity->charts, namespace, hit ? TALLY_CACHE_HITS : TALLY_CACHE_MISSES, 1);
}

void activity_note_request(const Farm *farm, const char *namespace, const char *method, const char *route,
                           unsigned status, int64_t time)
{
    meter_add(farm->activity->meter, namespace, &(Series){METRIC_REQUESTS, {method, route}, status}, 1);
    if (time >= 0)
        meter_add(farm->activity->meter, namespace, &(Series){METRIC_REQUEST_TIME, {method, route}}, time);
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

void activity_write_counters(const Farm *farm, const char *namespace, GString *text)
{
    add_zeroes(farm->activity->meter, namespace);
    meter_write(farm->activity->meter, namespace, text);
}

json_t *activity_sum(const Farm *farm, Sum *sum, const char *counter, const char *namespace, GError **error)
{
    return totals_get(farm->activity->totals, farm->db, sum, counter, namespace, error);
}
