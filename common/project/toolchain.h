/* A toolchain as a worker describes it to the farm, in JSON. The caller owns returned strings. */
#pragma once

#include "common/base/json.h"

/* What results are kept under: a toolchain's identity and stamp. It ends in ':' while the toolchain is changing. */
char *toolchain_fingerprint(const json_t *toolchain);
/* What an action asks for: "TARGET/NAME@VERSION". */
char *toolchain_selector(const json_t *toolchain);
/* `wanted` is "NAME" or "NAME@VERSION_PREFIX". */
bool toolchain_has_name(const json_t *toolchain, const char *wanted);
/* Whether it is to be chosen over `other`, where both would do. */
bool toolchain_is_better(const json_t *toolchain, const json_t *other);

/* The hardware of which a job's test needs any one, from the job's settings: its architectures, or else "sycl" or
 * "default". The caller owns the list. */
json_t *toolchain_test_needs(const json_t *settings);
/* Whether one of `needs` is among the toolchain's "runs", which are what its machine can run. */
bool toolchain_can_test(const json_t *toolchain, const json_t *needs);
