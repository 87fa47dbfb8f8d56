/* Reads Bazel's action results, as far as the blobs that they name. */
#pragma once

#include "server/ci_cache/entries.h"

/* Bazel starts its whole build again when a result names a blob that is gone, so such a result must be a miss.
 * An entry that is no ActionResult names nothing. */
EntryCheck bazel_check_result;
