#include "server/slurm/slurm_capacity.h"

#include "server/queue/matching.h"
#include "server/queue/scheduler.h"

#define OFFERS_TIME (10 * G_TIME_SPAN_MINUTE)

static const json_t *known_offers(const json_t *pool)
{
    return json_int(pool, "offered_at") > g_get_real_time() - OFFERS_TIME ? json_object_get(pool, "offers") : NULL;
}

/* An `error` says what the pool lacks; `*can_test` is whether it may have the hardware too. */
static bool may_meet(const json_t *pool, const json_t *need, bool *can_test, GError **error)
{
    const json_t *known = known_offers(pool);
    if (!known) {
        g_autoptr(json_t) guess = json_pack("[{sO}]", "memory", json_object_get(pool, "memory"));
        *can_test = true;
        return matching_keep_roomy(guess, need, error);
    }
    g_autoptr(json_t) offers = matching_choose(known, need, error);
    *can_test = matching_can_test(json_array_get(offers, 0), need);
    return offers;
}

bool slurm_capacity_is_better(Db *db, const char *namespace, const json_t *need, const json_t *offer, bool *better,
                              GError **refusal, GError **error)
{
    g_autoptr(json_t) pools = pools_list(db, namespace, error);
    json_each (pool, pools) {
        if (!g_str_equal(json_text(pool, "target"), json_text(need, "target")))
            continue;
        bool can_test;
        g_autoptr(GError) lack = NULL;
        if (may_meet(pool, need, &can_test, &lack)) {
            /* A test is not worth waiting for where Slurm is failing. */
            *better |= !offer || json_int(offer, "draining") || (can_test && json_int(pool, "failures") == 0);
        } else if (*refusal) {
            g_clear_error(refusal);
            fail(refusal, FARM_ERROR_NO_TOOLCHAIN, "in Slurm's partition '%s', %s", json_text(pool, "partition_name"),
                 lack->message);
        }
    }
    return pools;
}

bool slurm_capacity_may_serve(const json_t *pool, const json_t *lane)
{
    const json_t *need = json_object_get(lane, "need");
    g_autofree char *prefix = g_strconcat(json_text(pool, "target"), "/", NULL);
    if (!g_str_equal(json_text(pool, "namespace"), json_text(lane, "namespace")) ||
        !g_str_has_prefix(json_text(lane, "selector"), prefix))
        return false;
    bool can_test;
    if (scheduler_is_unplaced(lane) || !known_offers(pool))
        return may_meet(pool, need, &can_test, NULL);
    json_each (offer, known_offers(pool))
        if (matching_fits(offer, lane) && (!json_int(lane, "testable") || matching_can_test(offer, need)))
            return true;
    return false;
}

static void describe_pool(GString *text, const json_t *pool, const json_t *launches)
{
    const json_t *launch = json_array_get(launches, json_array_size(launches) - 1);
    g_string_append_printf(text, "; in Slurm's partition '%s', ", json_text(pool, "partition_name"));
    if (json_text(launch, "job")) {
        g_autofree char *state = g_ascii_strdown(json_text(launch, "state"), -1);
        g_string_append_printf(text, "batch job %s is %s", json_text(launch, "job"), state);
        if (*json_text(launch, "reason"))
            g_string_append_printf(text, " (%s)", json_text(launch, "reason"));
    } else {
        g_string_append(text, json_text_or(pool, "message", "one is about to be submitted"));
    }
}

bool slurm_capacity_describe(Db *db, const json_t *lane, GString *text, GError **error)
{
    g_autoptr(json_t) pools = pools_list(db, json_text(lane, "namespace"), error);
    json_each (pool, pools) {
        if (!slurm_capacity_may_serve(pool, lane))
            continue;
        g_autoptr(json_t) launches = launches_list(db, json_text(pool, "id"), error);
        if (!launches)
            return false;
        describe_pool(text, pool, launches);
    }
    return pools;
}
