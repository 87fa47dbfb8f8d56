/* What a job gets for an address, and whether an earlier job would still get the same.
 *
 * `order` is the job's request. Its "deps" and its "lock" pin addresses. These block, within the visit's deadline.
 */
#pragma once

#include "common/project/fetch.h"
#include "server/sources/access.h"

/* `asked` has only its address. The answer has that in normal form, with a file's digest or all of a repository's
 * refs, or else its `failure`. NULL only where the farm is to blame. The caller owns it. */
Fetch *answer_find(const Visit *visit, const json_t *order, const Fetch *asked, GError **error);

/* Whether no server can change the answer, since the address is pinned or refused. */
bool answer_is_settled(const Visit *visit, const json_t *order, const Fetch *asked);

/* `asked` has its address in normal form. */
bool answer_is_dependency(const json_t *order, const Fetch *asked);

/* `fetched` is a result's list. Without `may_ask`, whatever only a server could confirm does not hold. */
bool answers_hold(const Visit *visit, const json_t *order, const json_t *fetched, bool may_ask);
