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

/* Counts the jobs that have ended on any daemon and that none has counted. Until its end, a job may turn out a hit.
 * activity_tend() does this too. Call it outside a transaction. */
bool activity_count_jobs(Activity *activity, GError **error);

/* After the commit of a worker's report: `action` is as it ran, `result` may be NULL, and `kept` says whether a unit's
 * result can be used again. */
void activity_note_report(Activity *activity, const Action *action, const char *state, const json_t *result, bool kept);

/* How compiles went. Only a launcher can tell whether a record holds, so these come from launchers and from jobs. */
typedef struct {
    int64_t hits, misses, microseconds_saved, pass_hits, pass_runs;
} Compiles;
void activity_note_compiles(Activity *activity, const char *namespace, const Compiles *compiles);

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
