#include "server/upkeep/janitor.h"

#include "common/net/signature.h"
#include "server/db/blobs.h"
#include "server/db/upkeep.h"
#include "server/queue/scheduler.h"
#include "server/store/roster.h"
#include "server/upkeep/retention.h"

#define MAX_AGE (30 * G_TIME_SPAN_DAY)
#define MAX_JOBS 200000
#define LOGS_SHARE 20
#define MIRRORS_SHARE 4
/* Longer than this between two sweeps, and workers may not have been able to reach the farm either. */
#define OUTAGE (5 * G_TIME_SPAN_SECOND)

typedef struct {
    Janitor *janitor;
    bool (*run)(Janitor *janitor, unsigned round, int64_t now, GError **error);
    int seconds; /* from one round to the next */
    GThread *thread;
} Chore;

struct Janitor {
    const Queue *queue;
    Activity *activity;
    Nonces *nonces;
    Health *health;
    const char *mirrors;
    Latch *stop;
    int64_t swept_at;
    Chore chores[4];
};

static bool tend_queue(Janitor *janitor, unsigned round G_GNUC_UNUSED, int64_t now, GError **error)
{
    const Queue *queue = janitor->queue;
    if ((ABS(now - janitor->swept_at) > OUTAGE && !scheduler_resume(queue->db, error)) ||
        !scheduler_sweep(queue, now, error))
        return false;
    janitor->swept_at = now;
    return activity_tend(janitor->activity, now, error);
}

static bool settle_objects(Db *db, void *rows, GError **error)
{
    json_each (row, rows)
        if (!(json_flag(row, "spared") ? blobs_spare_object : blobs_forget_object)(db, json_text(row, "object"), error))
            return false;
    return true;
}

static bool delete_objects(const Storage *storage, const Roster *roster, json_t *dead, GError **error)
{
    g_autoptr(json_t) unneeded = json_array();
    json_each (row, dead) {
        if (roster_may_delete(roster, json_text(row, "object")))
            json_array_append(unneeded, row);
        else
            json_object_set_new(row, "spared", json_true());
    }
    return bucket_delete(storage->bucket, unneeded, error) &&
           db_write_together(storage->db, settle_objects, dead, error);
}

static bool delete_dead_objects(const Storage *storage, GError **error)
{
    g_autoptr(Roster) roster = NULL;
    for (int64_t until = g_get_monotonic_time() + G_TIME_SPAN_SECOND; g_get_monotonic_time() < until;) {
        g_autoptr(json_t) dead = blobs_dead_objects(storage->db, error);
        if (json_array_size(dead) == 0)
            return dead;
        if (!roster)
            roster = roster_read(storage->db, storage->bucket, error);
        if (!roster || !delete_objects(storage, roster, dead, error))
            return false;
    }
    return true;
}

static bool tend_store(Janitor *janitor, unsigned round, int64_t now, GError **error)
{
    const Storage *storage = janitor->queue->storage;
    int64_t max_size = evictor_max_size(storage->evictor);
    /* Making room comes first, because on a full disk all that follows fails. */
    if (!evictor_tend(storage->evictor, error))
        return false;
    if (round % 10 == 0 &&
        (!nonces_forget(janitor->nonces, now / G_USEC_PER_SEC - SIGNATURE_WINDOW_SECONDS - 60, error) ||
         !retention_trim_logs(storage->db, max_size / LOGS_SHARE, error)))
        return false;
    if (round % 600 == 0) {
        retention_trim_mirrors(janitor->mirrors, now, MAX_AGE, max_size / MIRRORS_SHARE);
        if (!retention_trim_jobs(storage->db, now - MAX_AGE, MAX_JOBS, error) ||
            !upkeep_forget_evicted(storage->db, error))
            return false;
    }
    /* A daemon's claim to be the only one ends with its connection, so it is made again and again. */
    return storage->bucket ? delete_dead_objects(storage, error) : db_claim(storage->db, &(bool){0}, error);
}

static bool probe_state(Janitor *janitor, unsigned round G_GNUC_UNUSED, int64_t now G_GNUC_UNUSED, GError **error)
{
    return health_probe_state(janitor->health, error);
}

static bool probe_bucket(Janitor *janitor, unsigned round G_GNUC_UNUSED, int64_t now G_GNUC_UNUSED, GError **error)
{
    return !janitor->queue->storage->bucket || health_probe_bucket(janitor->health, error);
}

static void *repeat(void *data)
{
    const Chore *chore = data;
    bool troubled = false; /* so that a lasting fault is logged once */
    int64_t due = g_get_monotonic_time() + chore->seconds * G_TIME_SPAN_SECOND;
    for (unsigned round = 0; !latch_wait(chore->janitor->stop, (int)MAX((due - g_get_monotonic_time()) / 1000, 0));
         round++) {
        g_autoptr(GError) error = NULL;
        due = g_get_monotonic_time() + chore->seconds * G_TIME_SPAN_SECOND;
        if (!chore->run(chore->janitor, round, g_get_real_time(), &error) && !troubled)
            g_warning("%s", error->message);
        troubled = error;
    }
    return NULL;
}

Janitor *janitor_start(const Queue *queue, Activity *activity, Nonces *nonces, Health *health, const char *mirrors)
{
    Janitor *janitor = g_new(Janitor, 1);
    *janitor = (Janitor){queue,
                         activity,
                         nonces,
                         health,
                         mirrors,
                         latch_new(),
                         .chores = {{janitor, tend_queue, 1},
                                    {janitor, tend_store, 1},
                                    {janitor, probe_state, 1},
                                    {janitor, probe_bucket, ROSTER_RENEWAL_SECONDS}}};
    for (size_t i = 0; i < G_N_ELEMENTS(janitor->chores); i++)
        janitor->chores[i].thread = g_thread_new("janitor", repeat, &janitor->chores[i]);
    return janitor;
}

void janitor_stop(Janitor *janitor)
{
    latch_set(janitor->stop);
    for (size_t i = 0; i < G_N_ELEMENTS(janitor->chores); i++)
        g_thread_join(janitor->chores[i].thread);
    latch_free(janitor->stop);
    g_free(janitor);
}
