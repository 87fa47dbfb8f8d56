/* The environments that a worker has unpacked, within --environments-size. None is removed while it is in use.
 *
 * Each lies in a folder named by its digest, which appears by rename once it is whole. Any thread may call any function
 * except roots_free().
 */
#pragma once

#include "workers/environments/root_toolchains.h"
#include "workers/farm/task.h"

typedef struct Root Root;

/* Sets `changed` whenever roots_describe() has something new to say. Borrows. The caller owns the result. */
Roots *roots_open(const char *folder, int64_t size, const Target *const *targets, Latch *changed, GError **error);
void roots_free(Roots *roots);

/* The toolchain that stands for all environments, as common/project/environment.h has it. The caller owns it. */
json_t *roots_describe(Roots *roots);

/* The environment that the task's request names. It is downloaded and unpacked if need be, and the task's log says so.
 */
Root *roots_acquire(const Task *task, GError **error);
/* NULL unless it is here already. */
Root *roots_peek(Roots *roots, const char *digest);
void root_release(Root *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Root, root_release)

/* The toolchain for a job's or a unit's request. Borrows from the root. */
const Toolchain *root_toolchain(Root *root, const json_t *request, GError **error);
