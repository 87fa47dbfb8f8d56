/* What a file of code holds. Any thread may call this.
 *
 * A summary has "machines", and where they apply "glibc", "needs", "gpu_archs", "kernel_count" and "kernels", which
 * names the first few. instruction_sets.h adds "instruction_set", and farm_only.h adds "farm_only".
 */
#pragma once

#include "common/base/json.h"
#include "workers/summary/member_files.h"

/* NULL for a file without code. `name` tells PTX from other text, and a wheel from other zip files. The bytes are
 * untrusted. The caller owns the result.
 */
json_t *summary_of(const char *name, const void *data, size_t size);

/* The same, for a file that may be a thin archive. `members` may be NULL. */
json_t *summary_with_members(const char *name, const void *data, size_t size, const MemberFiles *members);
