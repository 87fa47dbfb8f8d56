#include "server/upkeep/janitor.h"

#include "common/signature.h"
#include "server/activity.h"
#include "server/db/upkeep.h"
#include "server/nonces.h"
#include "server/scheduler.h"
#include "server/upkeep/evictor.h"
#include "server/upkeep/mirrors.h"

#define MAX_AGE (30 * G_TIME_SPAN_DAY)
#define MAX_JOBS 200000
#define LOGS_SHARE 20
#define MIRRORS_SHARE 4

bool janitor_round(const Farm *farm, const char *state, unsigned round, int64_t now, GError **error)
{
    Db *db = farm->db;
    int64_t max_size = evictor_max_size(farm->evictor);
    /* Making room comes first, because on a full disk all that follows fails. */
    if ((round % 60 == 0 && !evictor_recount(farm->evictor, error)) || !evictor_make_room(farm->evictor, 0, error) ||
        !scheduler_sweep(farm, now, error) || !activity_tend(farm, now, error))
        return false;
    if (round % 10 == 0 && (!nonces_forget(farm->nonces, now / G_USEC_PER_SEC - SIGNATURE_WINDOW_SECONDS - 60, error) ||
                            !upkeep_trim_logs(db, max_size / LOGS_SHARE, error)))
        return false;
    if (round % 600 != 0)
        return true;
    g_autofree char *mirrors = g_build_filename(state, "git", NULL);
    mirrors_trim(mirrors, now, MAX_AGE, max_size / MIRRORS_SHARE);
    return upkeep_forget_jobs(db, now - MAX_AGE, MAX_JOBS, error) && upkeep_forget_evicted(db, error);
}
