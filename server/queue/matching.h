/* Matches what an action needs with what workers offer, which are rows of workers_distinct_offers().
 *
 * A need is a JSON object. It may have "memory" in bytes, and "test", the hardware of which a test needs any one.
 * Until a job has its toolchain it also has "target" and "archs", and may have "toolchain" and "feature".
 * The caller owns what is returned.
 */
#pragma once

#include "common/base/json.h"

/* From a job's settings. */
json_t *matching_need(const json_t *settings);
/* The part that matters once the toolchain is chosen. */
json_t *matching_need_of_worker(const json_t *need);

/* The offers of the best toolchain for `need`; they share a selector. Those that can run the test, and those that are
 * not draining, are preferred. Fails with FARM_ERROR_NO_TOOLCHAIN, and says what there is instead. */
json_t *matching_choose(const json_t *offers, const json_t *need, GError **error);
/* Drops the offers that have too little memory. Fails in the same way if that is all of them. */
bool matching_keep_roomy(json_t *offers, const json_t *need, GError **error);

/* Whether the offer has the toolchain and the memory for a lane's row; see db/lanes.h. */
bool matching_fits(const json_t *offer, const json_t *lane);
/* False where there is no test. */
bool matching_can_test(const json_t *offer, const json_t *need);
bool matching_has_fingerprint(const json_t *offers, const char *fingerprint);
/* Of all offers with that selector. */
int64_t matching_slots(const json_t *offers, const char *selector);
