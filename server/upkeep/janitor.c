#include "server/upkeep/janitor.h"

#include "common/net/signature.h"
#include "server/db/blobs.h"
#include "server/db/costs.h"
#include "server/db/settings.h"
#include "server/db/upkeep.h"
#include "server/queue/scheduler.h"
#include "server/store/roster.h"
#include "server/upkeep/retention.h"

#include <stdatomic.h>

#define MAX_AGE (30 * G_TIME_SPAN_DAY)
#define MAX_JOBS 200000
#define LOGS_SHARE 20
#define MIRRORS_SHARE 4
/* Longer than this between two sweeps, and workers may not have been able to reach the farm either. */
#define OUTAGE (5 * G_TIME_SPAN_SECOND)
#define PROBE_OVERDUE (5 * G_TIME_SPAN_SECOND)

typedef struct {
    Janitor *janitor;
    bool (*run)(Janitor *janitor, unsigned round, GError **error);
    int seconds; /* from one round to the next */
    bool is_probe;
    GThread *thread;
    atomic_bool failed;
    _Atomic int64_t started_at; /* on the monotonic clock; 0 between two rounds */
} Chore;

struct Janitor {
    const Queue *queue;
    Activity *activity;
    Nonces *nonces;
    const Places *places;
    char *identity;     /* the database's */
    struct stat opened; /* the folder of blobs, as the store has it open */
    Latch *stop;
    int64_t swept_at;
    Chore chores[4];
};

static bool tend_queue(Janitor *janitor, unsigned round G_GNUC_UNUSED, GError **error)
{
    int64_t now = g_get_real_time();
    const Queue *queue = janitor->queue;
    if (!db_notice_others(queue->db, error) ||
        (ABS(now - janitor->swept_at) > OUTAGE && !scheduler_resume(queue->db, error)) ||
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
           db_write_together(storage->db, ANY_DOMAIN, settle_objects, dead, error);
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

static bool tend_store(Janitor *janitor, unsigned round, GError **error)
{
    int64_t now = g_get_real_time();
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
        retention_trim_mirrors(janitor->places->mirrors, now, MAX_AGE, max_size / MIRRORS_SHARE);
        if (!retention_trim_jobs(storage->db, now - MAX_AGE, MAX_JOBS, error) ||
            !costs_forget(storage->db, now - MAX_AGE, error) || !upkeep_forget_evicted(storage->db, error))
            return false;
    }
    /* A daemon's claim to be the only one ends with its connection, so it is made again and again. */
    return storage->bucket ? delete_dead_objects(storage, error) : db_claim(storage->db, &(bool){0}, error);
}

static bool write_time(Db *db, void *context G_GNUC_UNUSED, GError **error)
{
    g_autofree char *now = text_time(g_get_real_time());
    return settings_set(db, SETTING_PROBED_AT, now, error);
}

/* SQLite goes on writing to a file that has been deleted, and all of that would be lost. */
static bool try_database(const Janitor *janitor, GError **error)
{
    g_autofree char *identity = db_identity(janitor->queue->storage->db, error);
    return identity &&
           (g_str_equal(identity, janitor->identity) ||
            fail(error, FARM_ERROR_SYSTEM, "the farm's database has been replaced; restart accelfarmd")) &&
           db_write_lightly(janitor->queue->storage->db, ANY_DOMAIN, write_time, NULL, error);
}

static bool try_folder(const Janitor *janitor, GError **error)
{
    struct stat status;
    if (stat(janitor->places->folder, &status) < 0 || status.st_dev != janitor->opened.st_dev ||
        status.st_ino != janitor->opened.st_ino)
        return fail(error, FARM_ERROR_SYSTEM, "the folder '%s' is gone or has been replaced; restart accelfarmd",
                    janitor->places->folder);
    g_autoptr(TempFile) file = store_begin(janitor->queue->storage->store, error);
    if (file && temp_file_write(file, "\n", 1, error))
        return true;
    g_prefix_error(error, "'%s' takes no blobs: ", janitor->places->folder);
    return false;
}

static bool probe_state(Janitor *janitor, unsigned round G_GNUC_UNUSED, GError **error)
{
    return try_folder(janitor, error) && try_database(janitor, error);
}

static bool probe_bucket(Janitor *janitor, unsigned round G_GNUC_UNUSED, GError **error)
{
    const Storage *storage = janitor->queue->storage;
    return !storage->bucket || roster_renew(storage->db, storage->bucket, error);
}

static void *repeat(void *data)
{
    Chore *chore = data;
    int64_t due = g_get_monotonic_time() + chore->seconds * G_TIME_SPAN_SECOND;
    for (unsigned round = 0; !latch_wait(chore->janitor->stop, (int)MAX((due - g_get_monotonic_time()) / 1000, 0));
         round++) {
        g_autoptr(GError) error = NULL;
        chore->started_at = g_get_monotonic_time();
        due = chore->started_at + chore->seconds * G_TIME_SPAN_SECOND;
        /* A lasting fault is logged once. */
        if (!chore->run(chore->janitor, round, &error) && !chore->failed)
            g_warning("%s", error->message);
        chore->failed = error;
        chore->started_at = 0;
    }
    return NULL;
}

Janitor *janitor_new(const Queue *queue, Activity *activity, Nonces *nonces, const Places *places, GError **error)
{
    struct stat opened;
    bool reached = stat(places->folder, &opened) == 0 || fail_errno(error, "cannot reach '%s'", places->folder);
    char *identity = reached ? db_identity(queue->db, error) : NULL;
    if (!identity)
        return NULL;
    Janitor *janitor = g_new(Janitor, 1);
    *janitor = (Janitor){queue, activity, nonces, places, identity, opened, latch_new()};
    janitor->chores[0] = (Chore){janitor, tend_queue, 1};
    janitor->chores[1] = (Chore){janitor, tend_store, 1};
    janitor->chores[2] = (Chore){janitor, probe_state, 1, .is_probe = true};
    janitor->chores[3] = (Chore){janitor, probe_bucket, ROSTER_RENEWAL_SECONDS, .is_probe = true};
    return janitor;
}

void janitor_start(Janitor *janitor)
{
    for (size_t i = 0; i < G_N_ELEMENTS(janitor->chores); i++)
        janitor->chores[i].thread = g_thread_new("janitor", repeat, &janitor->chores[i]);
}

void janitor_stop(Janitor *janitor)
{
    latch_set(janitor->stop);
    for (size_t i = 0; i < G_N_ELEMENTS(janitor->chores); i++)
        g_clear_pointer(&janitor->chores[i].thread, g_thread_join);
}

void janitor_free(Janitor *janitor)
{
    latch_free(janitor->stop);
    g_free(janitor->identity);
    g_free(janitor);
}

bool janitor_is_healthy(const Janitor *janitor)
{
    for (size_t i = 0; i < G_N_ELEMENTS(janitor->chores); i++) {
        const Chore *chore = &janitor->chores[i];
        int64_t started_at = chore->started_at;
        if (chore->is_probe && (chore->failed || (started_at && g_get_monotonic_time() >= started_at + PROBE_OVERDUE)))
            return false;
    }
    return true;
}
