/* What the farm has done, counted for its charts and metrics. Any thread may call any function except activity_free().
 */
#pragma once

#include "server/activity/totals.h"
#include "server/farm.h"

/* The caller owns the result. */
Activity *activity_new(void);
void activity_free(Activity *activity);

/* Once a second, and before the daemon ends, outside a transaction. */
bool activity_tend(const Farm *farm, int64_t now, GError **error);

/* After the commit of a worker's report: `action` is its row as it ran, and `report` has "state" and "result". */
void activity_note_report(const Farm *farm, const json_t *action, const json_t *report);
/* A job's row, just after it was submitted. */
void activity_note_job(const Farm *farm, const json_t *job);
/* A launcher's lookup: `parent` is its job's action or JSON null, and `rows` are the records that were found. */
void activity_note_lookup(const Farm *farm, const char *namespace, const json_t *parent, const json_t *rows);
/* The compile that `key` has just looked up, or `submitted`. Submitting makes the lookup a miss, however many runs it
 * then takes. Either name may be NULL. */
void activity_note_compile(const Farm *farm, const json_t *key, const char *lineage, const char *place, bool submitted);

/* `tool`, `method` and `route` are string constants. `time` is -1 for a long poll. */
void activity_note_cache(const Farm *farm, const char *namespace, const char *tool, bool hit);
void activity_note_request(const Farm *farm, const char *namespace, const char *method, const char *route,
                           unsigned status, int64_t time);

/* Appends this process's counters, as Prometheus reads them. */
void activity_write_counters(const Farm *farm, const char *namespace, GString *text);

/* As totals_get(). */
json_t *activity_sum(const Farm *farm, Sum *sum, const char *counter, const char *namespace, GError **error);
