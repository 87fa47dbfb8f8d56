/* Writes a unit's inputs into its workspace, which becomes the sandbox's top folder, and mounts the toolchain among
 * them. */
#pragma once

#include "workers/unit/world.h"

#define STAGE_FOLDER_MODE 0755

typedef struct Stage Stage;

/* Downloads what the worker lacks. Borrows its arguments. The caller owns the result. */
Stage *stage_new(const Task *task, const World *world, GError **error);
void stage_free(Stage *stage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stage, stage_free)

/* Whether the inputs need more mounted than the toolchain. */
bool stage_changes_mounts(const Task *task, const World *world);

/* The caller owns the sandbox. */
Sandbox *stage_sandbox(Stage *stage, GError **error);

/* The workspace, which the stage keeps open. */
int stage_root(const Stage *stage);

/* Whether the workspace's file at `path`, whose status that is, is still the input that was put there. */
bool stage_is_untouched(const Stage *stage, const char *path, const struct stat *status);
