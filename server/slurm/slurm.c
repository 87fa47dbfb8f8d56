#include "server/slurm/slurm.h"

#include "common/base/fs.h"
#include "server/slurm/launches.h"
#include "server/slurm/slurm_capacity.h"

#define ROUND_MILLISECONDS 500
/* Each review is a request to Slurm's controller, which the whole cluster shares. */
#define ROUNDS_PER_REVIEW 10
/* A launcher that waits to learn a pool's toolchains asks again sooner than this. */
#define QUESTION_TIME (10 * G_TIME_SPAN_SECOND)

/* Each pool has a thread, so that one partition's slow sbatch holds up no other. */
typedef struct {
    Launcher launcher;
    Spec *spec;
    GThread *thread;
    int64_t demand;    /* in the last round */
    int64_t needed_at; /* on the monotonic clock */
} Keeper;

struct Slurm {
    Latch *stop;
    GPtrArray *keepers;
};

static bool tend_pool(const Keeper *keeper, GError **error)
{
    Db *db = keeper->launcher.db;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && pools_tend(db, keeper->spec->pool, error) && db_commit(transaction, error);
}

/* Work does not give up on a worker that stands in Slurm's queue, however long that takes. */
static bool keep_waiting(Db *db, const Pool *pool, const Lane *lane, GError **error)
{
    int64_t now = g_get_real_time(), since = lane->lacking_since;
    if (since == 0 || since > now - G_TIME_SPAN_MINUTE)
        return true;
    g_autoptr(GPtrArray) launches = launches_list(db, pool->id, error);
    bool pending = false;
    list_each (Launch, launch, launches)
        pending |= g_str_equal(launch->state, "PENDING") && *launch->reason;
    if (!pending)
        return launches;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && lanes_note_offers(db, lane->id, false, lane->slots, now, error) &&
           db_commit(transaction, error);
}

/* The slots that the pool's workers could fill. A worker has as many for jobs as for units. */
static bool measure_demand(const Keeper *keeper, int64_t *demand, GError **error)
{
    Db *db = keeper->launcher.db;
    g_autoptr(Pool) pool = pools_get(db, keeper->spec->pool->id, error);
    g_autoptr(GPtrArray) lanes = pool ? lanes_list(db, error) : NULL;
    int64_t jobs = 0, units = 0;
    list_each (Lane, lane, lanes) {
        if (lane->queued == 0 || !pool->id || !slurm_capacity_may_serve(pool, lane))
            continue;
        *(g_str_equal(lane->kind, "job") ? &jobs : &units) += lane->queued;
        if (!keep_waiting(db, pool, lane, error))
            return false;
    }
    bool is_asked_about = lanes && pool->asked_at > MAX(pool->offered_at, g_get_real_time() - QUESTION_TIME);
    *demand = MAX(MAX(jobs, units), is_asked_about);
    return lanes;
}

static bool run_round(Keeper *keeper, unsigned round, GError **error)
{
    const Spec *spec = keeper->spec;
    int64_t now = g_get_monotonic_time(), earlier = keeper->demand;
    if (!measure_demand(keeper, &keeper->demand, error))
        return false;
    if (keeper->demand > 0)
        keeper->needed_at = now;
    bool unwanted = now - keeper->needed_at > spec->idle_seconds * G_TIME_SPAN_SECOND;
    if (round % ROUNDS_PER_REVIEW == 0 &&
        (!tend_pool(keeper, error) || !launches_review(&keeper->launcher, unwanted, error)))
        return false;
    /* Work that was queued only for a moment has not waited. */
    return launches_start(&keeper->launcher, (MIN(earlier, keeper->demand) + spec->cpus - 1) / spec->cpus, error);
}

static void *keep_pool(void *data)
{
    Keeper *keeper = data;
    g_autofree char *trouble = NULL;
    for (unsigned round = 0; !latch_wait(keeper->launcher.stop, ROUND_MILLISECONDS); round++) {
        g_autoptr(GError) error = NULL;
        if (run_round(keeper, round, &error) || error_is(error, FARM_ERROR_CANCELLED) ||
            g_strcmp0(trouble, error->message) == 0)
            continue;
        g_warning("Slurm's partition '%s': %s", keeper->spec->pool->partition, error->message);
        g_free(trouble);
        trouble = g_strdup(error->message);
    }
    return NULL;
}

static void keeper_free(void *data)
{
    Keeper *keeper = data;
    if (keeper->thread)
        g_thread_join(keeper->thread);
    spec_free(keeper->spec);
    g_free(keeper);
}

static bool add_keeper(Slurm *slurm, Db *db, const Identity *identity, const char *text, const char *state,
                       Words secrets, GError **error)
{
    g_autoptr(Spec) spec = spec_parse(text, state, secrets, error);
    if (!spec)
        return false;
    for (unsigned i = 0; i < slurm->keepers->len; i++)
        if (g_str_equal(((Keeper *)slurm->keepers->pdata[i])->spec->pool->id, spec->pool->id))
            return fail(error, FARM_ERROR_INVALID, "--slurm names the partition '%s' twice for %s",
                        spec->pool->partition, spec->pool->target);
    auto_fd int logs = fs_make_folder(spec->logs, 0700, error);
    if (logs < 0)
        return false;
    Keeper *keeper = g_new(Keeper, 1);
    *keeper = (Keeper){{db, identity, spec, slurm->stop}, .needed_at = g_get_monotonic_time()};
    keeper->spec = g_steal_pointer(&spec);
    g_ptr_array_add(slurm->keepers, keeper);
    return true;
}

Slurm *slurm_start(Db *db, const Identity *identity, Words specs, const char *state, Words secrets, GError **error)
{
    g_autoptr(Slurm) slurm = g_new(Slurm, 1);
    *slurm = (Slurm){latch_new(), g_ptr_array_new_with_free_func(keeper_free)};
    strv_each (text, specs)
        if (!add_keeper(slurm, db, identity, text, state, secrets, error))
            return NULL;
    list_each (Keeper, keeper, slurm->keepers) {
        if (!tend_pool(keeper, error))
            return NULL;
        keeper->thread = g_thread_new("slurm", keep_pool, keeper);
    }
    return g_steal_pointer(&slurm);
}

void slurm_stop(Slurm *slurm)
{
    latch_set(slurm->stop);
    g_ptr_array_unref(slurm->keepers);
    latch_free(slurm->stop);
    g_free(slurm);
}
