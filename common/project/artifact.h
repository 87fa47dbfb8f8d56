/* The files that a job returns, as JSON: {"path", "sha256", "size"}, with "executable": true where it is,
 * and for a symbolic link its target as "link", which is then what the digest and the size describe.
 * One that holds code has "holds", as in workers/summary/summary.h. */
#pragma once

#include "common/base/json.h"
#include "common/content/digest.h"

/* Checks the shape, and that nothing in the list could be written or could point outside its folder. */
bool artifacts_check(const json_t *artifacts, GError **error);

/* The digests of the blobs that a checked list needs, borrowed from it. */
GPtrArray *artifacts_digests(const json_t *artifacts);
