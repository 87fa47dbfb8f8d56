#include "server/slurm/slurm_capacity.h"

#include "server/queue/matching.h"

#define OFFERS_TIME (10 * G_TIME_SPAN_MINUTE)

static const GPtrArray *known_offers(const Pool *pool)
{
    return pool->has_offers && pool->offered_at > g_get_real_time() - OFFERS_TIME ? pool->offers : NULL;
}

/* An `error` says what the pool lacks; `*can_test` is whether it may have the hardware too. */
static bool may_meet(const Pool *pool, const Need *need, bool *can_test, GError **error)
{
    const GPtrArray *known = known_offers(pool);
    if (!known) {
        Offer unseen = {.memory = pool->memory};
        g_autoptr(GPtrArray) guess = g_ptr_array_new();
        g_ptr_array_add(guess, &unseen);
        *can_test = true;
        return matching_keep_roomy(guess, need, error);
    }
    g_autoptr(GPtrArray) offers = matching_choose(known, need, error);
    *can_test = offers && matching_can_test(offers->pdata[0], need);
    return offers;
}

static bool is_better(Db *db, const char *namespace, const Need *need, const Offer *offer, bool *better,
                      GError **refusal, GError **error)
{
    g_autoptr(GPtrArray) pools = pools_list(db, namespace, error);
    list_each (Pool, pool, pools) {
        if (!g_str_equal(pool->target, need->target))
            continue;
        bool can_test;
        g_autoptr(GError) lack = NULL;
        if (may_meet(pool, need, &can_test, &lack)) {
            /* A test is not worth waiting for where Slurm is failing. */
            *better |= !offer || offer->draining || (can_test && pool->failures == 0);
        } else if (*refusal) {
            g_clear_error(refusal);
            fail(refusal, FARM_ERROR_NO_TOOLCHAIN, "in Slurm's partition '%s', %s", pool->partition, lack->message);
        }
    }
    return pools;
}

bool slurm_capacity_may_serve(const Pool *pool, const Lane *lane)
{
    const Need *need = lane->need;
    g_autofree char *prefix = g_strconcat(pool->target, "/", NULL);
    if (!g_str_equal(pool->namespace, lane->namespace) ||
        (!g_str_has_prefix(lane->selector, prefix) && g_strcmp0(need->built_for, pool->target) != 0))
        return false;
    bool can_test;
    if (need->target || !known_offers(pool))
        return may_meet(pool, need, &can_test, NULL);
    list_each (Offer, offer, known_offers(pool))
        if (matching_fits(offer, lane) && (!lane->testable || matching_can_test(offer, need)))
            return true;
    return false;
}

static void describe_pool(GString *text, const Pool *pool, const GPtrArray *launches)
{
    const Launch *launch = launches->len ? launches->pdata[launches->len - 1] : NULL;
    g_string_append_printf(text, "; in Slurm's partition '%s', ", pool->partition);
    if (launch && launch->job) {
        g_autofree char *state = g_ascii_strdown(launch->state, -1);
        g_string_append_printf(text, "batch job %s is %s", launch->job, state);
        if (*launch->reason)
            g_string_append_printf(text, " (%s)", launch->reason);
    } else {
        g_string_append(text, pool->message ? pool->message : "one is about to be submitted");
    }
}

static bool describe(Db *db, const Lane *lane, GString *text, GError **error)
{
    g_autoptr(GPtrArray) pools = pools_list(db, lane->namespace, error);
    list_each (Pool, pool, pools) {
        if (!slurm_capacity_may_serve(pool, lane))
            continue;
        g_autoptr(GPtrArray) launches = launches_list(db, pool->id, error);
        if (!launches)
            return false;
        describe_pool(text, pool, launches);
    }
    return pools;
}

static bool add_offers(Db *db, const char *namespace, bool start, GPtrArray *offers, bool *unseen, GError **error)
{
    g_autoptr(GPtrArray) pools = pools_list(db, namespace, error);
    list_each (Pool, pool, pools) {
        bool is_unknown = !pool->has_offers;
        list_each (Offer, offer, pool->offers) {
            bool is_pools = g_str_equal(offer->abilities->target, pool->target);
            is_unknown |= is_pools && !json_object_get(offer->toolchain, "contents");
            if (is_pools && pool->failures == 0)
                g_ptr_array_add(offers, shape_ref(offer));
        }
        if (start && is_unknown && !pools_note_question(db, pool->id, error))
            return false;
        *unseen |= is_unknown && pool->failures == 0;
    }
    return pools;
}

const Provider slurm_provider = {is_better, describe, add_offers};
