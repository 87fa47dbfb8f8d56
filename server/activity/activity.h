/* What the farm has done, counted for its charts and metrics. Any thread may call any function except activity_free().
 */
#pragma once

#include "server/db/jobs.h"
#include "server/db/keys.h"

typedef struct Activity Activity;

/* Borrows `db`. The caller owns the result. */
Activity *activity_new(Db *db);
void activity_free(Activity *activity);

/* Once a second, and before the daemon ends, outside a transaction. */
bool activity_tend(Activity *activity, int64_t now, GError **error);

/* After the commit of a worker's report: `action` is as it ran, and `kept` says whether a unit's result can be used
 * again. */
void activity_note_report(Activity *activity, const Action *action, const char *state, bool kept);
/* Just after it was submitted. */
void activity_note_job(Activity *activity, const Job *job);
/* A launcher's lookup, which is no hit yet: only the launcher can tell whether a record holds. */
void activity_note_lookup(Activity *activity, const char *namespace);
/* The compile that `key` has just looked up, or `submitted`. Submitting makes the lookup a miss, however many runs it
 * then takes. Either name may be NULL. */
void activity_note_compile(Activity *activity, const Key *key, const char *lineage, const char *place, bool submitted);

/* `tool`, `method` and `route` are string constants. `time` is -1 for a long poll. */
void activity_note_cache(Activity *activity, const char *namespace, const char *tool, bool hit);
void activity_note_request(Activity *activity, const char *namespace, const char *method, const char *route,
                           unsigned status, int64_t time);

/* Appends this process's counters, as Prometheus reads them. */
void activity_write_counters(Activity *activity, const char *namespace, GString *text);

/* A sum that reads a whole table, for pages and scrapers that ask again and again. One over few rows is always current.
 * Any other is reused for long enough to take about 1% of the database's time. `counter` names it, and is the column of
 * its row or rows that counts what was read. The caller owns the result. */
typedef json_t *Sum(Db *db, const char *namespace, GError **error);
json_t *activity_sum(Activity *activity, Sum *sum, const char *counter, const char *namespace, GError **error);
