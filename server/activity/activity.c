#include "server/activity/activity.h"

#include "common/project/target.h"
#include "server/activity/charts.h"
#include "server/activity/meter.h"
#include "server/activity/timeline.h"

#include <string.h>

#define TIDY_EVERY (10 * G_TIME_SPAN_MINUTE)
/* In one note. No sum overflows, whatever callers claim. */
#define MOST_COMPILES 10000000
#define MOST_SAVED (30 * G_TIME_SPAN_DAY)
#define REUSE_FACTOR 100
#define LONGEST_REUSE G_TIME_SPAN_MINUTE
/* A sum over few rows is slow only where the machine is busy, and must not go stale for that. */
#define FEW_ROWS 10000

struct Activity {
    Db *db;
    Meter *meter;
    GMutex lock;         /* for the next three */
    GHashTable *tallies; /* as charts_write() takes them */
    json_t *units;       /* as timeline_write() does */
    json_t *sums;        /* "value" and "until", by sum and namespace */
    int64_t tidied_at;
    GMutex counting; /* so that no reader passes jobs that are taken and not yet counted */
};

Activity *activity_new(Db *db)
{
    Activity *activity = g_new0(Activity, 1);
    activity->db = db;
    activity->meter = meter_new();
    g_mutex_init(&activity->lock);
    g_mutex_init(&activity->counting);
    activity->tallies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    activity->units = json_object();
    activity->sums = json_object();
    return activity;
}

void activity_free(Activity *activity)
{
    meter_free(activity->meter);
    g_hash_table_unref(activity->tallies);
    json_decref(activity->units);
    json_decref(activity->sums);
    g_mutex_clear(&activity->lock);
    g_mutex_clear(&activity->counting);
    g_free(activity);
}

bool activity_tend(Activity *activity, int64_t now, GError **error)
{
    bool tidy = now - activity->tidied_at >= TIDY_EVERY;
    if (tidy)
        activity->tidied_at = now;
    bool written = activity_count_jobs(activity, error);
    /* What has gathered is let go of, even while the database fails. */
    g_mutex_lock(&activity->lock);
    g_autoptr(GHashTable) tallies = activity->tallies;
    g_autoptr(json_t) units = activity->units;
    activity->tallies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    activity->units = json_object();
    g_mutex_unlock(&activity->lock);
    written = charts_write(activity->db, tallies, now, tidy, written ? error : NULL) && written;
    return timeline_write(activity->db, units, now, tidy, written ? error : NULL) && written;
}

static void tally(Activity *activity, const char *namespace, Tally which, int64_t amount)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&activity->lock);
    int64_t *amounts = g_hash_table_lookup(activity->tallies, namespace);
    if (!amounts)
        g_hash_table_insert(activity->tallies, g_strdup(namespace), amounts = g_new0(int64_t, TALLY_COUNT));
    amounts[which] += amount;
}

/* `name` is a target, or a selector. */
static const char *target_label(const char *name)
{
    g_autofree char *start = g_strndup(name, strcspn(name, "/"));
    const TargetFacts *target = target_find(start);
    return target ? target->name : "other";
}

void activity_note_compiles(Activity *activity, const char *namespace, const Compiles *compiles)
{
    int64_t hits = CLAMP(compiles->hits, 0, MOST_COMPILES), misses = CLAMP(compiles->misses, 0, MOST_COMPILES);
    const struct {
        Series series;
        Tally tally;
        int64_t amount;
    } rows[] = {
        {{METRIC_UNIT_LOOKUPS}, TALLY_UNIT_LOOKUPS, hits + misses},
        {{METRIC_UNIT_HITS}, TALLY_UNIT_HITS, hits},
        {{METRIC_UNIT_MISSES}, TALLY_UNIT_MISSES, misses},
        {{METRIC_UNIT_SAVED}, TALLY_UNIT_TIME_SAVED, CLAMP(compiles->microseconds_saved, 0, MOST_SAVED)},
        {{METRIC_PASSES, {"true"}}, TALLY_PASS_HITS, CLAMP(compiles->pass_hits, 0, MOST_COMPILES)},
        {{METRIC_PASSES, {"false"}}, TALLY_PASS_RUNS, CLAMP(compiles->pass_runs, 0, MOST_COMPILES)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        meter_add(activity->meter, namespace, &rows[i].series, rows[i].amount);
        tally(activity, namespace, rows[i].tally, rows[i].amount);
    }
}

static void note_unit(Activity *activity, const Action *action, bool kept, int64_t now)
{
    const char *namespace = action->namespace;
    int64_t wait = MAX(0, action->started_at - action->created_at - action->lost_time);
    meter_add(activity->meter, namespace, &(Series){METRIC_WAIT, {target_label(action->selector), "unit"}}, wait);
    if (!action->is_pass) {
        tally(activity, namespace, TALLY_UNIT_WAITS, 1);
        tally(activity, namespace, TALLY_UNIT_WAIT_TIME, wait);
        tally(activity, namespace, TALLY_UNITS_KEPT, kept);
        tally(activity, namespace, TALLY_UNITS_KEPT_TIME, kept ? MAX(0, now - action->started_at) : 0);
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&activity->lock);
    if (action->parent_id)
        timeline_add(activity->units, action, kept, now);
}

void activity_note_report(Activity *activity, const Action *action, const char *state, const json_t *result, bool kept)
{
    const char *namespace = action->namespace, *target = target_label(action->selector);
    bool is_job = g_str_equal(action->kind, "job");
    const char *kind = is_job ? "job" : "unit";
    state = g_intern_string(state);
    meter_add(activity->meter, namespace, &(Series){METRIC_ACTIONS, {target, kind, state}}, 1);
    if (g_str_equal(state, "error"))
        return;

    /* The daemon that leased it may have another clock. */
    int64_t now = g_get_real_time();
    meter_add(activity->meter, namespace, &(Series){METRIC_RUN, {target, kind}}, MAX(0, now - action->started_at));
    const json_t *units = json_object_get(result, "units"), *passes = json_object_get(result, "passes");
    if (is_job)
        activity_note_compiles(activity, namespace,
                               &(Compiles){json_int(units, "cached"), json_int(units, "compiled"),
                                           json_int(result, "microseconds_saved"), json_int(passes, "cached"),
                                           json_int(passes, "run")});
    else
        note_unit(activity, action, kept, now);
}

static void note_job(Activity *activity, const Job *job)
{
    const char *namespace = job->namespace, *target = target_label(job->target);
    meter_add(activity->meter, namespace, &(Series){METRIC_JOBS, {target, job->cached ? "true" : "false"}}, 1);
    tally(activity, namespace, job->cached ? TALLY_JOB_HITS : TALLY_JOB_MISSES, 1);
    g_autoptr(Action) action = actions_get(activity->db, job->action_id, NULL);
    if (!action)
        return;
    jobs_cut(job, action);
    if (job->cached) {
        int64_t saved = MAX(0, action->finished_at - action->started_at);
        meter_add(activity->meter, namespace, &(Series){METRIC_SAVED, {target}}, saved);
        tally(activity, namespace, TALLY_JOB_TIME_SAVED, saved);
    } else {
        int64_t wait = jobs_wait(job, action, g_get_real_time());
        meter_add(activity->meter, namespace, &(Series){METRIC_WAIT, {target, "job"}}, wait);
        tally(activity, namespace, TALLY_JOB_WAITS, 1);
        tally(activity, namespace, TALLY_JOB_WAIT_TIME, wait);
    }
}

bool activity_count_jobs(Activity *activity, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&activity->counting);
    for (;;) {
        g_autoptr(GPtrArray) jobs = jobs_take_ended(activity->db, error);
        list_each (const Job, job, jobs)
            note_job(activity, job);
        if (!jobs || jobs->len < JOBS_TAKEN_AT_ONCE)
            return jobs;
    }
}

void activity_note_cache(Activity *activity, const char *namespace, const char *tool, bool hit)
{
    meter_add(activity->meter, namespace, &(Series){METRIC_CACHE_READS, {tool, hit ? "hit" : "miss"}}, 1);
    tally(activity, namespace, hit ? TALLY_CACHE_HITS : TALLY_CACHE_MISSES, 1);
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
}

void activity_write_counters(Activity *activity, const char *namespace, GString *text)
{
    add_zeroes(activity->meter, namespace);
    activity_note_compiles(activity, namespace, &(Compiles){0});
    meter_write(activity->meter, namespace, text);
}

static json_t *recall_sum(Activity *activity, const char *name, int64_t now)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&activity->lock);
    const json_t *known = json_object_get(activity->sums, name);
    return json_int(known, "until") > now ? json_deep_copy(json_object_get(known, "value")) : NULL;
}

json_t *activity_sum(Activity *activity, Sum *sum, const char *counter, const char *namespace, GError **error)
{
    int64_t start = g_get_monotonic_time();
    g_autofree char *name = g_strconcat(counter, " in ", namespace, NULL);
    json_t *value = recall_sum(activity, name, start);
    if (value)
        return value;
    value = sum(activity->db, namespace, error);
    int64_t end = g_get_monotonic_time(), rows = json_int(value, counter);
    json_each (part, value)
        rows += json_int(part, counter);
    json_int_t until = end + MIN((end - start) * REUSE_FACTOR, LONGEST_REUSE);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&activity->lock);
    if (rows > FEW_ROWS)
        json_object_set_new(activity->sums, name, json_pack("{so sI}", "value", json_deep_copy(value), "until", until));
    return value;
}
