#include "server/upkeep/health.h"

#include "common/base/fs.h"
#include "server/db/settings.h"
#include "server/store/roster.h"

#include <stdatomic.h>

#define OVERDUE (5 * G_TIME_SPAN_SECOND)

typedef struct {
    atomic_bool failed;
    _Atomic int64_t started_at; /* on the monotonic clock; 0 between two runs */
} Probe;

struct Health {
    const Storage *storage;
    char *folder;
    struct stat opened; /* the folder, as the store has it open */
    char *identity;     /* the database's */
    Probe state, bucket;
};

Health *health_new(const Storage *storage, const char *folder, GError **error)
{
    struct stat opened;
    char *identity = stat(folder, &opened) == 0 || fail_errno(error, "cannot reach '%s'", folder)
                         ? db_identity(storage->db, error)
                         : NULL;
    if (!identity)
        return NULL;
    Health *health = g_new(Health, 1);
    *health = (Health){storage, g_strdup(folder), opened, identity};
    return health;
}

void health_free(Health *health)
{
    g_free(health->identity);
    g_free(health->folder);
    g_free(health);
}

static bool write_time(Db *db, void *context G_GNUC_UNUSED, GError **error)
{
    g_autofree char *now = text_time(g_get_real_time());
    return settings_set(db, SETTING_PROBED_AT, now, error);
}

/* SQLite goes on writing to a file that has been deleted, and all of that would be lost. */
static bool try_database(const Health *health, GError **error)
{
    g_autofree char *identity = db_identity(health->storage->db, error);
    return identity &&
           (g_str_equal(identity, health->identity) ||
            fail(error, FARM_ERROR_SYSTEM, "the farm's database has been replaced; restart accelfarmd")) &&
           db_write_lightly(health->storage->db, write_time, NULL, error);
}

static bool try_folder(const Health *health, GError **error)
{
    struct stat status;
    if (stat(health->folder, &status) < 0 || status.st_dev != health->opened.st_dev ||
        status.st_ino != health->opened.st_ino)
        return fail(error, FARM_ERROR_SYSTEM, "the folder '%s' is gone or has been replaced; restart accelfarmd",
                    health->folder);
    g_autoptr(TempFile) file = store_begin(health->storage->store, error);
    if (file && temp_file_write(file, "\n", 1, error))
        return true;
    g_prefix_error(error, "'%s' takes no blobs: ", health->folder);
    return false;
}

static bool conclude(Probe *probe, bool passed)
{
    probe->failed = !passed;
    probe->started_at = 0;
    return passed;
}

bool health_probe_state(Health *health, GError **error)
{
    health->state.started_at = g_get_monotonic_time();
    return conclude(&health->state, try_folder(health, error) && try_database(health, error));
}

bool health_probe_bucket(Health *health, GError **error)
{
    health->bucket.started_at = g_get_monotonic_time();
    return conclude(&health->bucket, roster_renew(health->storage->db, health->storage->bucket, error));
}

static bool is_passing(const Probe *probe)
{
    int64_t started_at = probe->started_at;
    return !probe->failed && (started_at == 0 || g_get_monotonic_time() < started_at + OVERDUE);
}

bool health_is_good(const Health *health)
{
    return is_passing(&health->state) && is_passing(&health->bucket);
}
