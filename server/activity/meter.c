#include "server/activity/meter.h"

#include <string.h>

#define MAX_BOUNDS 12

static const double action_bounds[MAX_BOUNDS + 1] = {0.01, 0.05, 0.25, 1, 2.5, 5, 15, 30, 60, 300, 900, 3600};
static const double request_bounds[MAX_BOUNDS + 1] = {0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10};

typedef struct {
    const char *name;
    const char *labels[3];
    const char *help;
    const double *bounds; /* a histogram's, in seconds, ending with 0 */
} Family;

static const Family families[] = {
    [METRIC_JOBS] = {"accelfarm_jobs_total", {"target", "cached"}, "Jobs that have ended."},
    [METRIC_ACTIONS] = {"accelfarm_actions_total", {"target", "kind", "state"}, "Runs that workers reported."},
    [METRIC_WAIT] = {"accelfarm_action_wait_seconds", {"target", "kind"}, "Time in the queue.", action_bounds},
    [METRIC_RUN] = {"accelfarm_action_run_seconds", {"target", "kind"}, "Time on a worker.", action_bounds},
    [METRIC_SAVED] = {"accelfarm_job_saved_seconds_total", {"target"}, "What cached jobs had once taken to build."},
    [METRIC_UNIT_LOOKUPS] = {"accelfarm_unit_lookups_total", {0}, "The hits and the misses of compiles together."},
    [METRIC_UNIT_HITS] = {"accelfarm_unit_hits_total", {0}, "Compiles that took a result from the farm."},
    [METRIC_UNIT_MISSES] = {"accelfarm_unit_misses_total", {0}, "Compiles that had to run."},
    [METRIC_UNIT_SAVED] = {"accelfarm_unit_saved_seconds_total", {0}, "What the hits had once taken to compile."},
    [METRIC_PASSES] = {"accelfarm_passes_total", {"cached"}, "Passes of compilers, such as nvcc's cicc and ptxas."},
    [METRIC_CACHE_READS] = {"accelfarm_cache_reads_total", {"tool", "result"}, "Hits and misses of the CI cache."},
    [METRIC_REQUESTS] = {"accelfarm_http_requests_total", {"method", "route"}, "Requests that were answered."},
    [METRIC_REQUEST_TIME] = {"accelfarm_http_request_seconds",
                             {"method", "route"},
                             "Time until the reply was ready, without long polls.",
                             request_bounds},
};

typedef struct {
    Series series;
    int64_t sum;
    int64_t counts[MAX_BOUNDS + 1]; /* of the samples up to each bound, and above the one before */
} Value;

struct Meter {
    GMutex lock;
    GHashTable *namespaces; /* of sets of Value */
};

static unsigned series_hash(const void *data)
{
    const Series *series = data;
    unsigned hash = series->metric * 1000 + series->status;
    for (size_t i = 0; i < G_N_ELEMENTS(series->labels) && series->labels[i]; i++)
        hash = hash * 31 + g_str_hash(series->labels[i]);
    return hash;
}

static int series_compare(const void *first, const void *second)
{
    const Series *a = first, *b = second;
    int order = (int)a->metric - (int)b->metric;
    for (size_t i = 0; order == 0 && i < G_N_ELEMENTS(a->labels); i++)
        order = g_strcmp0(a->labels[i], b->labels[i]);
    return order ? order : (int)a->status - (int)b->status;
}

static gboolean series_equal(const void *a, const void *b)
{
    return series_compare(a, b) == 0;
}

Meter *meter_new(void)
{
    Meter *meter = g_new(Meter, 1);
    g_mutex_init(&meter->lock);
    meter->namespaces = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref);
    return meter;
}

void meter_free(Meter *meter)
{
    g_hash_table_unref(meter->namespaces);
    g_mutex_clear(&meter->lock);
    g_free(meter);
}

static GHashTable *values_of(Meter *meter, const char *namespace)
{
    GHashTable *values = g_hash_table_lookup(meter->namespaces, namespace);
    if (!values) {
        values = g_hash_table_new_full(series_hash, series_equal, g_free, NULL);
        g_hash_table_insert(meter->namespaces, g_strdup(namespace), values);
    }
    return values;
}

void meter_add(Meter *meter, const char *namespace, const Series *series, int64_t amount)
{
    const double *bounds = families[series->metric].bounds;
    size_t bucket = 0;
    while (bounds && bounds[bucket] > 0 && (double)amount > bounds[bucket] * G_USEC_PER_SEC)
        bucket++;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&meter->lock);
    GHashTable *values = values_of(meter, namespace);
    Value *value = g_hash_table_lookup(values, series);
    if (!value) {
        value = g_memdup2(&(Value){*series}, sizeof(Value));
        g_hash_table_add(values, value);
    }
    value->sum += amount;
    value->counts[bucket]++;
}

static void write_sample(GString *text, const Series *series, const char *suffix, const char *bound)
{
    const Family *family = &families[series->metric];
    g_autoptr(GString) labels = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(family->labels) && family->labels[i]; i++)
        g_string_append_printf(labels, ",%s=\"%s\"", family->labels[i], series->labels[i]);
    if (series->status)
        g_string_append_printf(labels, ",code=\"%u\"", series->status);
    if (bound)
        g_string_append_printf(labels, ",le=\"%s\"", bound);
    g_string_append_printf(text, labels->len ? "%s%s{%s} " : "%s%s%s ", family->name, suffix,
                           labels->str + (labels->len > 0));
}

static void write_value(GString *text, const Value *value)
{
    const Family *family = &families[value->series.metric];
    int64_t count = 0;
    for (size_t i = 0; family->bounds && (i == 0 || family->bounds[i - 1] > 0); i++) {
        g_autofree char *bound = family->bounds[i] > 0 ? g_strdup_printf("%g", family->bounds[i]) : g_strdup("+Inf");
        count += value->counts[i];
        write_sample(text, &value->series, "_bucket", bound);
        g_string_append_printf(text, "%" G_GINT64_FORMAT "\n", count);
    }
    write_sample(text, &value->series, family->bounds ? "_sum" : "", NULL);
    if (strstr(family->name, "_seconds"))
        g_string_append_printf(text, "%.6f\n", (double)value->sum / G_USEC_PER_SEC);
    else
        g_string_append_printf(text, "%" G_GINT64_FORMAT "\n", value->sum);
    if (family->bounds) {
        write_sample(text, &value->series, "_count", NULL);
        g_string_append_printf(text, "%" G_GINT64_FORMAT "\n", count);
    }
}

static GArray *copy_values(Meter *meter, const char *namespace)
{
    GArray *copies = g_array_new(false, false, sizeof(Value));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&meter->lock);
    map_each (value, same, values_of(meter, namespace))
        g_array_append_vals(copies, value, 1);
    return copies;
}

void meter_write(Meter *meter, const char *namespace, GString *text)
{
    g_autoptr(GArray) values = copy_values(meter, namespace);
    g_array_sort(values, series_compare);
    array_each (const Value, value, values) {
        const Family *family = &families[value->series.metric];
        if (value_index == 0 || value[-1].series.metric != value->series.metric)
            meter_write_head(text, family->name, family->bounds ? "histogram" : "counter", family->help);
        write_value(text, value);
    }
}

void meter_write_head(GString *text, const char *name, const char *type, const char *help)
{
    g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}
