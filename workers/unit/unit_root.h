/* Writes a unit's inputs into its workspace, which becomes the sandbox's top folder, and mounts the toolchain among
 * them. */
#pragma once

#include "common/observe/record.h"
#include "common/observe/unit_fs.h"
#include "workers/farm/task.h"

typedef struct UnitRoot UnitRoot;

/* Downloads what the worker lacks. Borrows its arguments. The caller owns the result. */
UnitRoot *unit_root_new(const Task *task, const UnitRequest *request, const UnitFs *fs, GError **error);
void unit_root_free(UnitRoot *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UnitRoot, unit_root_free)

/* Downloads again what the worker has let go of since. */
bool unit_root_fetch(const UnitRoot *root, GError **error);

/* Whether the inputs need more mounted than the toolchain. */
bool unit_root_changes_mounts(const Task *task, const UnitFs *fs);

/* The caller owns the sandbox. */
Sandbox *unit_root_sandbox(UnitRoot *root, GError **error);

/* The workspace, which it keeps open. */
int unit_root_fd(const UnitRoot *root);
/* When its inputs were in place, by its file system's clock, in nanoseconds. */
int64_t unit_root_made_at(const UnitRoot *root);

/* Whether the workspace's file at `path`, whose status that is, is still the input that was put there. */
bool unit_root_is_untouched(const UnitRoot *root, const char *path, const struct stat *status);
