/* This process's counters and histograms, by namespace, and their text for Prometheus.
 *
 * Any thread may call any function except meter_free().
 */
#pragma once

#include "common/base/json.h"

typedef enum {
    METRIC_JOBS,
    METRIC_ACTIONS,
    METRIC_WAIT,
    METRIC_RUN,
    METRIC_SAVED,
    METRIC_UNIT_LOOKUPS,
    METRIC_UNIT_HITS,
    METRIC_UNIT_MISSES,
    METRIC_UNIT_SAVED,
    METRIC_PASSES,
    METRIC_CACHE_READS,
    METRIC_REQUESTS,
    METRIC_REQUEST_TIME,
} Metric;

/* Labels are not copied. Each must be a string constant, which also bounds their number. */
typedef struct {
    Metric metric;
    const char *labels[3];
    unsigned status; /* a last label, unless it is 0 */
} Series;

typedef struct Meter Meter;

/* The caller owns the result. */
Meter *meter_new(void);
void meter_free(Meter *meter);

/* Adds to a counter, or gives a histogram a sample. Times are in microseconds. */
void meter_add(Meter *meter, const char *namespace, const Series *series, int64_t amount);

void meter_write(Meter *meter, const char *namespace, GString *text);
/* The lines that stand before a metric's samples. */
void meter_write_head(GString *text, const char *name, const char *type, const char *help);
