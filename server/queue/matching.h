/* Matches what an action needs with what workers offer. `offers` is a list of Offer.
 *
 * Any thread may call these. The caller owns what is returned.
 */
#pragma once

#include "server/db/lanes.h"

/* From a job's settings. */
Need *matching_need(const json_t *request, GError **error);

/* The offers of the best toolchain for `need`; they share a selector. Those that can run the test, and those that are
 * not draining, are preferred. Fails with FARM_ERROR_NO_TOOLCHAIN, and says what there is instead. */
GPtrArray *matching_choose(const GPtrArray *offers, const Need *need, GError **error);
/* Drops the offers that have too little memory. Fails in the same way if that is all of them. */
bool matching_keep_roomy(GPtrArray *offers, const Need *need, GError **error);

/* Whether the offer has the toolchain and the memory for a lane. */
bool matching_fits(const Offer *offer, const Lane *lane);
/* These are false where there is no test, and the second also for a draining worker. */
bool matching_has_hardware(Words runs, const Need *need);
bool matching_can_test(const Offer *offer, const Need *need);
bool matching_has_fingerprint(const GPtrArray *offers, const char *fingerprint);
/* Of all offers with that selector. */
int64_t matching_slots(const GPtrArray *offers, const char *selector);
