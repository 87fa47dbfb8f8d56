/* Takes an entry out of the CI cache.
 *
 * Files are put together in the user's cache folder, and all are whole before any is replaced. So a download that is
 * cut changes nothing, and the next one goes on where it stopped. Where that folder fails, they are put together
 * at their destination.
 */
#pragma once

#include "client/cache/root.h"
#include "common/content/digest_memo.h"
#include "common/net/api.h"

typedef struct {
    const char *key;
    Words fallbacks;
    const Root *root;
    Words paths; /* as walk_relative() gives them. If there are any, only what is below them is written */
} Wish;

/* The caller owns the report: "hit" and "exact", and for a hit "key", "scope", "files", "size", and as "downloaded" the
 * bytes on the wire. */
json_t *restore_entry(Api *api, DigestMemo *memo, const Wish *wish, GError **error);
